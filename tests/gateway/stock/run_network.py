"""Run in TVM's Python: use what build_network.py made in every way, and save each way's outputs.

With port 0 the executor and the simulator are TVM's own. TVM's runtime alone is enough.
"""

import sys
from pathlib import Path

import numpy as np
import tvm
from tvm import rpc
from tvm.contrib import graph_executor


def load(remote, path):
    remote.upload(str(path))
    return remote.load_module(path.name)


def outputs_of(executor):
    outputs = [executor.get_output(n).numpy() for n in range(executor.get_num_outputs())]
    return np.concatenate(outputs, axis=None)


def ways_of_running(remote, folder):
    device, (first, second) = remote.ext_dev(0), np.load(folder / "images.npy")
    graph, params = (folder / "graph.json").read_text(), (folder / "params.bin").read_bytes()
    kernels = load(remote, folder / "kernels.tar")

    explicit = graph_executor.create(graph, kernels, device)
    explicit.set_input(**tvm.runtime.load_param_dict(params))
    explicit.run(data=first)
    yield "explicit", outputs_of(explicit)

    loaded = graph_executor.create(graph, kernels, device)
    loaded.load_params(params)
    loaded.set_input(loaded.get_input_index("data"), second)
    assert len(loaded.module.time_evaluator("run", device, number=1, repeat=2)().results) == 2
    yield "load_params and the timer", outputs_of(loaded)

    sharing = graph_executor.create(graph, kernels, device)
    sharing.share_params(loaded, params)
    del loaded
    sharing.run(data=first)
    yield "share_params", outputs_of(sharing)

    made = graph_executor.GraphModule(load(remote, folder / "factory.tar")["default"](device))
    made.run(data=second)
    yield "factory", outputs_of(made)

    image = tvm.nd.array(first, remote.cpu(0))
    assert made.benchmark(device, repeat=1, number=1, end_to_end=True, data=image).mean > 0
    yield "run_from_inputs", outputs_of(made)

    features = made.get_output(1)
    yield "copied", made.get_output(1, tvm.nd.empty(features.shape, device=remote.cpu(0))).numpy()
    del made
    yield "kept", features.numpy()


def main(folder, port, results):
    if port:
        remote = rpc.connect("127.0.0.1", port)
    else:
        import vta.testing.simulator  # noqa: F401  It gives TVM its ext_dev.

        remote = rpc.LocalSession()
    np.savez(results, **dict(ways_of_running(remote, folder)))
    print("ran with TVM", tvm.__version__)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])

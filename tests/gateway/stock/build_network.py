"""Run in TVM's Python: compile a small residual network as VTA's tutorials do, into a folder."""

import sys
from pathlib import Path

import numpy as np
import tvm
import vta
from tvm import autotvm, relay
from tvm.autotvm.task.space import FallbackConfigEntity, SplitEntity
from vta.top import graph_pack

SHAPE = (1, 3, 16, 16)
env, draw = vta.get_env(), np.random.RandomState(0)


class WholeImageTiles(FallbackConfigEntity):
    """The untuned schedule reuses an accumulator sooner than a board can."""

    def define_split(self, name, axis, *arguments, **keywords):
        axes = super().define_split(name, axis, *arguments, **keywords)
        if name in ("tile_h", "tile_w"):
            self[name] = SplitEntity([1, int(axis.dom.extent)])
        return axes


class Schedules(autotvm.FallbackContext):
    def _query_inside(self, target, workload):
        if workload[0] == "conv2d_packed.vta":
            return self.memory.setdefault((str(target), workload), WholeImageTiles())
        return super()._query_inside(target, workload)


def weight(*shape):
    return relay.const((draw.randn(*shape) / np.sqrt(np.prod(shape[1:]))).astype("float32"))


def conv(data, inputs, outputs):
    kernel = weight(outputs, inputs, 3, 3)
    sums = relay.nn.conv2d(data, kernel, padding=(1, 1), channels=outputs, kernel_size=(3, 3))
    return relay.nn.relu(sums)


def network():
    data = relay.var("data", shape=SHAPE)
    stem = relay.nn.max_pool2d(conv(data, 3, 16), (2, 2), (2, 2))
    wide = conv(stem, 16, 32)
    block = relay.nn.relu(conv(conv(wide, 32, 32), 32, 32) + wide)
    features = relay.nn.batch_flatten(relay.nn.global_avg_pool2d(block))
    scores = relay.nn.softmax(relay.nn.dense(features, weight(10, 32)))
    classes = relay.reshape(scores, (2, 5))  # Nothing fuses with it, so it becomes a __nop.
    return tvm.IRModule.from_expr(relay.Function([data], relay.Tuple([classes, features])))


def main(folder):
    qconfig = relay.quantize.qconfig(global_scale=8.0, skip_conv_layers=[0])
    with tvm.transform.PassContext(opt_level=3), qconfig:
        quantised = relay.quantize.quantize(network())
        packed = graph_pack(quantised["main"], env.BATCH, env.BLOCK_OUT, env.WGT_WIDTH)
    disabled = {"AlterOpLayout", "tir.CommonSubexprElimTIR"}
    with Schedules(), vta.build_config(opt_level=3, disabled_pass=disabled):
        factory = relay.build(packed, target=tvm.target.Target(env.target, host=env.target_host))
    folder.mkdir()
    factory.export_library(str(folder / "factory.tar"))
    factory.get_lib().export_library(str(folder / "kernels.tar"))
    (folder / "graph.json").write_text(factory.get_graph_json())
    (folder / "params.bin").write_bytes(relay.save_param_dict(factory.get_params()))
    np.save(folder / "images.npy", draw.randn(2, *SHAPE).astype("float32") * 2)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

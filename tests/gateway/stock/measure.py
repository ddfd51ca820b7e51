"""Run in TVM's Python: have autotvm measure two schedules of a conv2d through a tracker."""

import sys

import vta
from tvm import autotvm, te, topi

env = vta.get_env()


@autotvm.template("harness/conv2d")
def conv2d():
    data = te.placeholder((1, 2, 8, 8, env.BATCH, env.BLOCK_IN), env.inp_dtype)
    kernel = te.placeholder((2, 2, 3, 3, env.BLOCK_OUT, env.BLOCK_IN), env.wgt_dtype)
    layout = f"NCHW{env.BATCH}n{env.BLOCK_IN}c"
    sums = vta.top.conv2d_packed.__wrapped__(
        autotvm.get_config(), data, kernel, (1, 1), (1, 1, 1, 1), (1, 1), layout, env.acc_dtype
    )
    out = topi.cast(topi.right_shift(sums, 8), env.out_dtype)
    return vta.top.schedule_conv2d_packed.__wrapped__(autotvm.get_config(), [out]), [
        data,
        kernel,
        out,
    ]


def main():
    host, port = sys.argv[1].split(":")
    task = autotvm.task.create("harness/conv2d", (), env.target, env.target_host)
    runner = autotvm.RPCRunner(
        env.TARGET, host, int(port), timeout=120, n_parallel=1, module_loader=vta.module_loader()
    )
    option = autotvm.measure_option(autotvm.LocalBuilder(timeout=600, n_parallel=1), runner)
    measure = autotvm.measure.create_measure_batch(task, option)
    inputs = [autotvm.MeasureInput(task.target, task, task.config_space.get(n)) for n in (0, 130)]
    for result in measure(inputs):
        print("failed" if result.error_no else "measured", result.costs)


if __name__ == "__main__":
    main()

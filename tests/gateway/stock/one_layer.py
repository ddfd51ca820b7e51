"""Run in TVM's Python: both halves of upstream's conv2d benchmark, on one of its layers."""

import runpy
import sys

script, layer = sys.argv[1:]
benchmark = runpy.run_path(script)
layers = benchmark["test_conv2d"].__globals__["resnet_wkls"]
layers[:] = [entry for entry in layers if entry[0].endswith("." + layer)]
for device in ("vta", "arm_cpu"):
    benchmark["test_conv2d"](device)

"""Write ResNet-18 as an ONNX file, from the weights of timm/resnet18.a1_in1k on the model hub.

pip install onnx huggingface_hub safetensors
python examples/make_resnet18.py resnet18.onnx
vta-harness bench --workload resnet18.onnx --input photograph.jpg
"""

import argparse
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "timm/resnet18.a1_in1k"


def resnet18(weights: dict[str, Any]) -> onnx.ModelProto:
    nodes = []

    def node(operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def convolution(x: str, name: str, norm: str, stride: int) -> str:
        pad = weights[f"{name}.weight"].shape[-1] // 2
        x = node("Conv", name, x, f"{name}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return node("BatchNormalization", norm, x, *(f"{norm}.{part}" for part in parts))

    def block(x: str, name: str, stride: int) -> str:
        y = node("Relu", f"{name}.relu1", convolution(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = convolution(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            x = convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return node("Relu", f"{name}.relu2", node("Add", f"{name}.add", x, y))

    x = node("Relu", "relu", convolution("image", "conv1", "bn1", 2))
    x = node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        x = block(x, f"layer{stage}.0", 1 if stage == 1 else 2)
        x = block(x, f"layer{stage}.1", 1)
    x = node("Flatten", "flatten", node("GlobalAveragePool", "avgpool", x))
    nodes.append(helper.make_node("Gemm", [x, "fc.weight", "fc.bias"], ["logits"], "fc", transB=1))

    used = sorted({name for each in nodes for name in each.input} & set(weights))
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(weights[name], name) for name in used],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    output = parser.parse_args().output
    onnx.save(resnet18(load_file(hf_hub_download(REPOSITORY, "model.safetensors"))), output)

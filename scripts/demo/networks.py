"""Builds the demo's ONNX graphs from bare weights, so that it needs no training framework."""

import json
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

WEIGHTS_REPOSITORY = "timm/resnet18.a1_in1k"
LABELS_REPOSITORY = "microsoft/resnet-50"  # timm's repositories do not name the classes
INPUT = "image"
SIDE = 224

Weights = dict[str, np.ndarray]


def pretrained_resnet() -> onnx.ModelProto:
    return _ResNet(load_file(hf_hub_download(WEIGHTS_REPOSITORY, "model.safetensors"))).model()


def imagenet_labels() -> dict[int, str]:
    config = json.loads(Path(hf_hub_download(LABELS_REPOSITORY, "config.json")).read_bytes())
    return {int(index): names.split(",")[0] for index, names in config["id2label"].items()}


def untrained_resnet() -> onnx.ModelProto:
    """The same design, narrower and shallower, with random weights."""
    random = np.random.default_rng(0)
    weights: Weights = {}

    def add(conv: str, norm: str, inputs: int, outputs: int, kernel: int) -> None:
        spread = (2 / (inputs * kernel**2)) ** 0.5
        weights[f"{conv}.weight"] = random.normal(0, spread, (outputs, inputs, kernel, kernel))
        for name, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{name}"] = np.full(outputs, value)

    widths = (32, 32, 64, 128)
    add("conv1", "bn1", 3, widths[0], 7)
    for stage, (inputs, outputs) in enumerate(pairwise(widths), start=1):
        block = f"layer{stage}.0"
        add(f"{block}.conv1", f"{block}.bn1", inputs, outputs, 3)
        add(f"{block}.conv2", f"{block}.bn2", outputs, outputs, 3)
        if inputs != outputs:
            add(f"{block}.downsample.0", f"{block}.downsample.1", inputs, outputs, 1)
    weights["fc.weight"] = random.normal(0, 0.05, (10, widths[-1]))
    weights["fc.bias"] = np.zeros(10)
    return _ResNet(weights).model()


class _ResNet:
    """A ResNet of basic blocks. The weights' names, which are timm's, give its structure."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def model(self) -> onnx.ModelProto:
        x = self.node("Relu", "relu", self.conv(INPUT, "conv1", "bn1", stride=2))
        x = self.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            for index in count():
                if f"layer{stage}.{index}.conv1.weight" not in self.weights:
                    break
                x = self.block(x, f"layer{stage}.{index}")
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "pool", x))
        logits = self.node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

        used = [name for node in self.nodes for name in node.input if name in self.weights]
        graph = helper.make_graph(
            self.nodes,
            "resnet",
            [helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
            [helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, [1, len(self.weights["fc.bias"])])],
            [numpy_helper.from_array(self.weights[name].astype(np.float32), name) for name in used],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def block(self, x: str, name: str) -> str:
        shrinks = f"{name}.downsample.0.weight" in self.weights
        y = self.conv(x, f"{name}.conv1", f"{name}.bn1", stride=2 if shrinks else 1)
        y = self.conv(self.node("Relu", f"{name}.relu1", y), f"{name}.conv2", f"{name}.bn2", stride=1)
        if shrinks:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride=2)
        return self.node("Relu", f"{name}.relu2", self.node("Add", f"{name}.add", y, x))

    def conv(self, x: str, name: str, norm: str, stride: int) -> str:
        padding = self.weights[f"{name}.weight"].shape[-1] // 2
        x = self.node("Conv", name, x, f"{name}.weight", strides=[stride] * 2, pads=[padding] * 4)
        parameters = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return self.node("BatchNormalization", norm, x, *parameters)

    def node(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

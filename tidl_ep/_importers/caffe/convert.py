"""Walks a Caffe network. Blobs and layers keep their names."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import onnx
from onnx import helper

from ..._data.inputs import Input
from ..interface import Importer, Request
from .graph import MAX_ELEMENTS, OPSET, Graph, Layer, Shape
from .layers import CONVERTERS, MANY_BOTTOMS, canonical
from .prototxt import Message, read_prototxt
from .weights import read_weights

# Fields that steer training or choose among Caffe's own implementations.
_HARMLESS = re.compile(
    r"param|blobs_lr|weight_decay|loss_weight|propagate_down|phase|\w*filler|moving_average_fraction|stable_prod_grad"
    r"|engine|force_nd_im2col|cudnn_\w+|quantization_param"
)


def convert_caffe(
    prototxt: Path,
    caffemodel: Path,
    outputs: Sequence[str] = (),
    resize: Callable[[dict[str, Shape]], list[Shape]] = lambda inputs: list(inputs.values()),
) -> onnx.ModelProto:
    """`outputs` are the blobs at which to stop, and `resize` may change the shapes of the inputs."""
    net, graph = read_prototxt(prototxt), Graph()
    messages = [message for message in net.children("layer") + net.children("layers") if _is_deployed(message)]
    inputs = _declared_inputs(net, messages)
    for name, shape in zip(inputs, resize(inputs), strict=True):
        if not name or not shape or math.prod(shape) > MAX_ELEMENTS:
            raise net.error(f"the input '{name}' cannot have the shape {list(shape)}")
        graph.declare(name, shape)
        graph.proto.input.append(helper.make_value_info(name, graph.types[name]))
    messages = [message for message in messages if canonical(message.text("type")) not in ("input", "silence")]
    messages = _needed_for(outputs, messages) if outputs else messages
    weights = read_weights(caffemodel)

    tensors = {name: name for name in inputs}  # what each blob holds now; layers may overwrite blobs in place
    unread: dict[str, None] = {}
    node_names = {}
    for message in messages:
        name, bottoms, tops = message.text("name"), message.texts("bottom"), message.texts("top")
        layer = Layer(graph, message, name, [tensors.get(b, "") for b in bottoms], len(tops), weights.get(name, []))
        for bottom in bottoms:
            layer.require(bottom in tensors, f"no earlier layer writes its bottom '{bottom}'")
            unread.pop(bottom, None)
        layer.require(all(tops), "a top has no name")
        results = _convert_layer(layer)
        tensors.update(zip(tops, results, strict=True))
        unread.update(dict.fromkeys(tops))
        node_names[results[0]] = name
    for name in outputs or unread:
        if name not in tensors:
            raise net.error(f"there is no blob '{name}'")
        graph.proto.output.append(helper.make_value_info(tensors[name], graph.types[tensors[name]]))
    if not graph.proto.node:
        raise net.error("the network has no layers")
    _rename(graph, {tensor: blob for blob, tensor in tensors.items()}, node_names)
    return helper.make_model(graph.proto, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)


def _is_deployed(layer: Message) -> bool:
    def matches(rule: Message) -> bool:
        in_level = rule.integer("min_level", 0) <= 0 <= rule.integer("max_level", 0)
        rule.texts("not_stage")  # a deployed network is in no stage
        return rule.choice("phase", ["TRAIN", "TEST"], "TEST") == "TEST" and not rule.texts("stage") and in_level

    included = [matches(rule) for rule in layer.children("include")]
    excluded = [matches(rule) for rule in layer.children("exclude")]
    return any(included or [True]) and not any(excluded)


def _declared_inputs(net: Message, layers: list[Message]) -> dict[str, Shape]:
    names, sizes = net.texts("input"), net.integers("input_dim", 1)
    shapes = [tuple(shape.integers("dim", 1)) for shape in net.children("input_shape")]
    shapes += [tuple(sizes[start : start + 4]) for start in range(0, len(sizes), 4)]
    for layer in layers:
        if canonical(layer.text("type")) == "input":
            tops = layer.texts("top")
            listed = [tuple(shape.integers("dim", 1)) for shape in layer.child("input_param").children("shape")]
            names, shapes = names + tops, shapes + listed * (len(tops) if len(listed) == 1 else 1)
    if not names or len(set(names)) != len(names) or len(names) != len(shapes):
        raise net.error("it must declare each input once, with its shape; use the deploy version of the prototxt")
    return dict(zip(names, shapes, strict=True))


def _needed_for(outputs: Sequence[str], layers: list[Message]) -> list[Message]:
    needed, kept = set(outputs), []
    for layer in reversed(layers):
        if needed.intersection(layer.texts("top")):
            needed = needed.difference(layer.texts("top")).union(layer.texts("bottom"))
            kept.append(layer)
    return kept[::-1]


def _convert_layer(layer: Layer) -> list[str]:
    written = layer.message.text("type")
    kind = canonical(written)
    layer.require(
        kind in CONVERTERS, f"the type '{written}' is not supported; outDataNamesList can end the network earlier"
    )
    counts = MANY_BOTTOMS.get(kind, (1,))
    layer.require(layer.bottoms and layer.top_count, "it needs a bottom and a top")
    layer.require(counts is None or len(layer.bottoms) in counts, f"it cannot take {len(layer.bottoms)} bottoms")
    with np.errstate(all="ignore"):
        converted = CONVERTERS[kind](layer)
    results = [converted] if isinstance(converted, str) else converted
    layer.require(len(results) == layer.top_count, f"it has {layer.top_count} tops, but computes {len(results)}")
    unknown = layer.message.unasked(_HARMLESS)
    layer.require(not unknown, f"the field {', '.join(unknown)} is not supported for the type {written}")
    return results


def _rename(graph: Graph, blob_names: dict[str, str], node_names: dict[str, str]) -> None:
    """Give each blob's name to its last contents, and each layer's to its last node, where the name is free."""
    free = {tensor: blob for tensor, blob in blob_names.items() if blob not in graph.shapes}
    taken = {node.name for node in graph.proto.node}
    for node in graph.proto.node:
        if (name := node_names.get(node.name)) and name not in taken:
            node.name = name
            taken.add(name)
        for names in (node.input, node.output):
            names[:] = [free.get(name, name) for name in names]
    for value in graph.proto.output:
        value.name = free.get(value.name, value.name)


def _convert(request: Request) -> onnx.ModelProto:
    def resize(declared: dict[str, Shape]) -> list[Shape]:
        if request.inputs and list(request.inputs) != list(declared):  # the sizes are those of the cut
            return list(declared.values())
        return cast(list[Shape], request.resize([Input(n, np.dtype(np.float32), s) for n, s in declared.items()]))

    assert request.weights is not None
    return convert_caffe(request.path, request.weights, request.outputs, resize)


IMPORTER = Importer("caffe", (".prototxt",), _convert, channels_last=False, weights_suffix=".caffemodel")

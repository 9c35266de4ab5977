"""Walks a Caffe network. Blobs and layers keep their names."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import onnx

from ..._data.inputs import Input
from ..interface import END_EARLIER, Importer, Request
from ..onnx_graph import MAX_ELEMENTS, OnnxGraph
from . import sampling  # noqa: F401  (registers its converters)
from .graph import OPSET, Layer, Mask, Shape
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
    net, graph = read_prototxt(prototxt), OnnxGraph(OPSET)
    messages = [message for message in net.children("layer") + net.children("layers") if _is_deployed(message)]
    inputs = _declared_inputs(net, messages)
    for name, shape in zip(inputs, resize(inputs), strict=True):
        if not name or not shape or math.prod(shape) > MAX_ELEMENTS:
            raise net.error(f"the input '{name}' cannot have the shape {list(shape)}")
        graph.declare(name, shape, np.dtype(np.float32))
    messages = [message for message in messages if canonical(message.text("type")) != "input"]
    messages = _needed_for(outputs, messages) if outputs else messages
    weights = read_weights(caffemodel)

    tensors = {name: name for name in inputs}  # what each blob holds now; layers may overwrite blobs in place
    unread: dict[str, None] = {}
    node_names = {}
    masks: dict[str, Mask] = {}
    for message in messages:
        name, bottoms, tops = message.text("name"), message.texts("bottom"), message.texts("top")
        sources = [tensors.get(bottom, "") for bottom in bottoms]
        layer = Layer(graph, message, name, sources, len(tops), weights.get(name, []), masks)
        for bottom in bottoms:
            layer.require(bottom in tensors, f"no earlier layer writes its bottom '{bottom}'")
            unread.pop(bottom, None)
        if canonical(message.text("type")) == "silence":  # it only keeps its bottoms from being outputs
            continue
        layer.require(all(tops), "a top has no name")
        results = _convert_layer(layer)
        tensors.update(zip(tops, results, strict=True))
        unread.update(dict.fromkeys(tops))
        node_names[results[0]] = name
    for name in outputs:
        if name not in tensors:
            raise net.error(f"there is no blob '{name}'")
    if not graph.nodes or not (outputs or unread):
        raise net.error("the network has no layers, or no outputs")
    ends = [tensors[name] for name in outputs or unread]
    return graph.model("caffe", list(inputs), ends, *_free_names(graph, tensors, node_names))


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
    layer.require(kind in CONVERTERS, f"the type '{written}' is not supported; {END_EARLIER}")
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


def _free_names(
    graph: OnnxGraph, tensors: dict[str, str], layer_names: dict[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Each blob's name for its last contents, and each layer's for its last node, where the name is free."""
    taken, node_names = {node.name for node in graph.nodes}, {}
    for node, name in layer_names.items():
        if name and name not in taken:
            node_names[node] = name
            taken.add(name)
    return {tensor: blob for blob, tensor in tensors.items() if blob not in graph.shapes}, node_names


def _convert(request: Request) -> onnx.ModelProto:
    def resize(declared: dict[str, Shape]) -> list[Shape]:
        if request.inputs and list(request.inputs) != list(declared):  # the sizes are those of the cut
            return list(declared.values())
        return cast(list[Shape], request.resize([Input(n, np.dtype(np.float32), s) for n, s in declared.items()]))

    assert request.weights is not None
    return convert_caffe(request.path, request.weights, request.outputs, resize)


IMPORTER = Importer("caffe", (".prototxt",), _convert, channels_last=False, weights_suffix=".caffemodel")

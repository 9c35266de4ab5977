"""Puts one node in place of a model's own tail.

Only the compiler's copy of the model changes. The provider finds a subgraph by walking back from its outputs, so it
takes over the model's own tail with it, provided that the new node reads all that the tail has read.
"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..calibrate.replay import ancestors
from ..graph.ir import FLOAT, INDEX, Shape
from ..read.reader import read_graph
from ..read.source import DETECTOR, Node, SourceGraph, Value
from .anchors import Anchor, find_anchors, tables
from .description import Description, NotObeyedError

NODE_NAME = "tidl_ep/DetectionOutput"

# Each output's first column and the one after its last, among left, top, right, bottom, score and class.
_WHOLE, _SCORED_BOXES, _BOXES, _SCORES, _LABELS = (0, 6), (0, 5), (0, 4), (4, 5), (5, 6)


@dataclass(frozen=True)
class Detector:
    description: Description
    anchors: list[Anchor]
    original: onnx.ModelProto
    inputs: list[Value]  # of the original, as are the next two
    outputs: list[Value]
    own_tail: list[Node]
    model: onnx.ModelProto  # with the new node


def replace_tail(model: onnx.ModelProto, description: Description, warn: Callable[[str], None]) -> Detector:
    graph = read_graph(model)
    values = {value.name: value for value in (*graph.inputs, *(v for node in graph.nodes for v in node.writes))}
    anchors = find_anchors(description, values)
    heads = list(dict.fromkeys(value for anchor in anchors for value in anchor.sources))
    outputs = _outputs(description, graph)

    kept = _needed(graph, [*heads, *(value for value in graph.outputs if value not in outputs)])
    removed = _needed(graph, outputs) - kept
    for value in outputs:
        if value.producer not in removed or not ancestors([value], set(heads)) & {
            n for h in heads for n in h.consumers
        }:
            raise description.block.field("output", outputs.index(value)).error(
                f"'{value.name}' must be computed from the heads, and no other output from it"
            )
    tail = [node for node in graph.nodes if node in removed]
    others = [
        v for node in tail for v in node.reads if v.producer not in removed and (v.producer or v.constant is None)
    ]

    columns = _columns(outputs)
    shapes = [_shape(value, heads[0].shape[0], description.settings["rows"], *columns[value]) for value in outputs]
    attributes = description.settings | tables(anchors, heads)
    attributes["unit"] = np.array(description.image if len(outputs) == 3 else (1, 1), FLOAT)
    attributes |= {"heads": len(heads), "columns": np.array([columns[value] for value in outputs], INDEX)}
    node = _node([value.name for value in dict.fromkeys(heads + others)], [value.name for value in outputs], attributes)
    for value, shape in zip(outputs, shapes, strict=True):
        _warn_of_declaration(model, value.name, shape, warn)

    from_heads = ancestors(outputs, set(heads))
    behind = set(heads)
    for member in graph.nodes:
        behind.update(member.writes if member in from_heads and behind.intersection(member.reads) else ())
    own_tail = [n for n in graph.nodes if n in from_heads and (n in removed or behind.intersection(n.writes))]
    rewritten = _rewritten(
        model, [n for n in graph.nodes if n in kept], node, dict(zip(node.output, shapes, strict=True))
    )
    return Detector(description, anchors, model, graph.inputs, outputs, own_tail, rewritten)


def _needed(graph: SourceGraph, values: Sequence[Value]) -> Set[Node]:
    """With the nodes that make constants."""
    nodes = {value.producer for value in values if value.producer}
    for node in reversed(graph.nodes):
        nodes.update(value.producer for value in (node.reads if node in nodes else ()) if value.producer)
    return nodes


def _outputs(description: Description, graph: SourceGraph) -> list[Value]:
    own, field = {value.name: value for value in graph.outputs}, description.block.field("output")
    if own.keys() <= {name.tensor for head in description.heads for name in (head.boxes, head.classes)}:
        raise NotObeyedError(field.says("has no place, since the model ends at its heads"))
    for name in description.outputs:
        if name.tensor not in own:
            raise name.field.error(f"'{name.tensor}' is no output of the model, which has {', '.join(map(repr, own))}")
    outputs = list(dict.fromkeys(own[name.tensor] for name in description.outputs)) or graph.outputs
    if len(outputs) > 3:
        raise NotObeyedError(field.says(f"names {len(outputs)} tensors, and TI's known forms have at most three"))
    return outputs


def _columns(outputs: list[Value]) -> dict[Value, tuple[int, int]]:
    """The order of the outputs decides only where their types, shapes and names do not."""

    def has_columns(value: Value) -> bool:
        return value.dtype == FLOAT and (value.known_shape or (None,))[-1] in (4, 5)

    first = next(filter(has_columns, outputs), next((v for v in outputs if v.dtype == FLOAT), outputs[0]))
    rest = sorted((v for v in outputs if v is not first), key=lambda v: (v.dtype == FLOAT, "score" in v.name.lower()))
    forms = {1: [_WHOLE], 2: [_SCORED_BOXES, _LABELS], 3: [_BOXES, _LABELS, _SCORES]}
    return dict(zip([first, *rest], forms[len(outputs)], strict=True))


def _shape(value: Value, images: int | None, rows: int, first: int, end: int) -> Shape:
    """With the rank that the model declares. Without an axis for the images, their rows follow each other."""
    declared = value.known_shape
    is_column = declared is not None and len(declared) > 1 and declared[-1] == 1 and declared[-2] != 1
    last = (end - first,) * (end - first > 1 or is_column)
    spare = 0 if declared is None else len(declared) - 2 - len(last)
    return (images and images * rows, *last) if spare < 0 else (images, *[1] * spare, rows, *last)


def _warn_of_declaration(model: onnx.ModelProto, name: str, shape: Shape, warn: Callable[[str], None]) -> None:
    sizes = next(info for info in model.graph.output if info.name == name).type.tensor_type.shape.dim
    declared = [size.dim_value if size.dim_value > 0 else None for size in sizes]
    if any(theirs and ours and theirs != ours for theirs, ours in zip(declared, shape, strict=False)):
        warn(
            f"the prototxt gives '{name}' the shape {list(shape)}, but the model's own tail {declared}. ONNX Runtime "
            "will warn of that in every run, unless the session's log_severity_level is 3"
        )


def _node(inputs: list[str], outputs: list[str], attributes: dict[str, Any]) -> onnx.NodeProto:
    stored = {k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
    return helper.make_node(DETECTOR[1], inputs, outputs, NODE_NAME, domain=DETECTOR[0], **stored)


def _rewritten(
    model: onnx.ModelProto, kept: list[Node], node: onnx.NodeProto, shapes: dict[str, Shape]
) -> onnx.ModelProto:
    result = onnx.ModelProto()
    result.CopyFrom(model)
    result.opset_import.append(helper.make_opsetid(node.domain, 1))
    del result.graph.node[:]
    result.graph.node.extend([*(member.proto for member in kept), node])
    for info in (*result.graph.output, *result.graph.value_info):
        if info.name in shapes:
            info.type.CopyFrom(helper.make_tensor_type_proto(info.type.tensor_type.elem_type, shapes[info.name]))
    return result

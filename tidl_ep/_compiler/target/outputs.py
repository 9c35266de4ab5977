"""What kind of thing each output is, and of which parts a concatenated one consists."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

from ..read.folding import DATA_MOVEMENT
from ..read.source import Node, SourceGraph, Value

_RESHAPES = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast"})
_SELECTIONS = frozenset({"NonMaxSuppression", "NonZero", "Compress", "Unique"})
_COPIES = DATA_MOVEMENT | {"GatherElements", "GatherND", "Compress", "Resize", "Pad"}
_AMOUNTS = frozenset({"QuantizeLinear", "ReduceSum", "CumSum", "Shape", "Size"})


class Kind(Enum):
    AMOUNT = auto()  # judged by its signal-to-noise ratio
    LABEL = auto()  # by its agreement with float


def kind_of(value: Value) -> Kind:
    """Whole numbers are labels, unless they are counts or rounded amounts. Floats are labels if cast from those."""
    node = value.producer
    if node and node.op_type in _COPIES | {"Cast"} and value.dtype != np.bool_ and node.reads[0].constant is None:
        return kind_of(node.reads[0])
    if value.dtype is None or value.dtype.kind == "f":
        return Kind.AMOUNT
    return Kind.AMOUNT if node and (node.op_type in _AMOUNTS or node.op_type.startswith("QLinear")) else Kind.LABEL


def selected_values(graph: SourceGraph) -> set[Value]:
    """Those whose rows were picked by their scores. The least noise may reorder them, or add and drop a few."""
    values: set[Value] = set()
    for node in graph.nodes:
        if node.op_type in _SELECTIONS or node.is_detector or values.intersection(node.reads):
            values.update(node.writes)
        elif node.op_type == "TopK":
            values.update(node.writes[1:])
    return values


def sources_of_parts(value: Value) -> list[Value]:
    """The values whose shapes `parts_of` needs; none unless the value is a concatenation, perhaps rearranged."""
    node = _rearranging(value)
    if node is None:
        return []
    inner = [deeper for source in _joined(node) for deeper in sources_of_parts(source)]
    return _joined(node) + inner if inner or len(_joined(node)) > 1 else []


def parts_of(
    value: Value, arrays: list[np.ndarray], sources: Mapping[str, Any]
) -> Iterator[tuple[Value, list[np.ndarray]]]:
    """Takes arrays of the value's shape apart, into those of each tensor that was joined."""
    node = value.producer
    if node is None or not sources_of_parts(value):
        yield value, arrays
        return
    shapes = [sources[source.name].shape for source in _joined(node)]
    if node.op_type == "Concat":
        axis = node.attributes["axis"]
        cuts = np.cumsum([shape[axis] for shape in shapes[:-1]], dtype=int)
        pieces = list(zip(*(np.split(array, cuts, axis) for array in arrays), strict=True))
    elif node.op_type == "Transpose":
        order = np.argsort(node.attributes.get("perm", range(len(shapes[0]))[::-1]))
        pieces = [tuple(array.transpose(order) for array in arrays)]
    else:
        pieces = [tuple(array.reshape(shapes[0]) for array in arrays)]
    for source, piece in zip(_joined(node), pieces, strict=True):
        yield from parts_of(source, list(piece), sources)


def _rearranging(value: Value) -> Node | None:
    node = value.producer
    return node if node and value.constant is None and node.known_type in _RESHAPES | {"Concat", "Transpose"} else None


def _joined(node: Node) -> list[Value]:
    return node.reads if node.op_type == "Concat" else node.reads[:1]

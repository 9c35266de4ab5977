"""Nodes on float16 and bfloat16, as they are in float32."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ...graph.ir import FLOAT
from ..inference import Declared
from ..model_files import bodies_of
from ..source import Node
from .recipe import Recipe

_HALF_NUMBERS = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
HALF_TYPES = frozenset(map(helper.tensor_dtype_to_np_dtype, _HALF_NUMBERS))
_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "precision", "softmax_precision", "stash_type"}


def widened(array: np.ndarray) -> np.ndarray:
    return array.astype(FLOAT) if getattr(array, "dtype", None) in HALF_TYPES else array


def in_float32(
    recipe: Recipe, node: Node, results: Sequence[str | None], declared: dict[str, Declared]
) -> list[onnx.NodeProto]:
    """The node on its values' twins. `declared` receives the types of new tensors."""
    values = node.reads + node.writes
    if not any(value.dtype in HALF_TYPES or value.is_hidden for value in values):
        return [node.proto]
    proto = onnx.NodeProto()
    proto.CopyFrom(node.proto)
    proto.name = node.name
    if node.bodies or not node.known_type or node.op_type == "BitCast" or any(v.dtype is None for v in values):
        return _between_casts(recipe, node, proto, declared)
    proto.input[:] = [value.plain.name if value else "" for value in node.inputs]
    proto.output[:] = [name or "" for name in results]
    for attribute in proto.attribute:
        if attribute.name in _TYPE_ATTRIBUTES and attribute.i in _HALF_NUMBERS:
            attribute.i = TensorProto.FLOAT
        elif attribute.t.data_type in _HALF_NUMBERS:
            attribute.t.CopyFrom(numpy_helper.from_array(widened(node.attributes[attribute.name])))
    return [proto]


def _between_casts(
    recipe: Recipe, node: Node, proto: onnx.NodeProto, declared: dict[str, Declared]
) -> list[onnx.NodeProto]:
    """For a node that keeps its types, since it has bodies, works on sequences or is not known."""
    narrow = {v.name: recipe.new_name("half") for v in node.reads + node.writes if v.dtype in HALF_TYPES}
    declared |= {narrow[v.name]: (v.dtype, v.known_shape) for v in node.writes if v.name in narrow}

    def cast(source: str, target: str, dtype: np.dtype | None) -> onnx.NodeProto:
        return helper.make_node("Cast", [source], [target], node.name, to=helper.np_dtype_to_tensor_dtype(dtype))

    before = [cast(v.name, narrow[v.name], v.dtype) for v in dict.fromkeys(node.reads) if v.name in narrow]
    after = [cast(narrow[v.name], v.name, FLOAT) for v in node.writes if v.name in narrow]
    _rename_reads(proto, narrow)
    proto.output[:] = [narrow.get(name, name) for name in proto.output]
    return [*before, proto, *after]


def _rename_reads(proto: onnx.NodeProto, names: Mapping[str, str]) -> None:
    proto.input[:] = [names.get(name, name) for name in proto.input]
    for body in bodies_of(proto):
        own = {item.name for item in (*body.input, *body.initializer)} | {
            n for inner in body.node for n in inner.output
        }
        outer = {old: new for old, new in names.items() if old not in own}
        for inner in body.node:
            _rename_reads(inner, outer)
        for info in (*body.output, *body.value_info):
            info.name = outer.get(info.name, info.name)

"""Types and shapes, node by node.

ONNX's own inference loses track where a dynamic export computes a shape, so this follows the values of small integer
tensors too. Shapes that the model declares for inner tensors are a last resort, since editing tools leave stale ones.
Where ONNX and ONNX Runtime's kernel disagree, the kernel is right: it is what runs.
"""

import math
from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..graph.ir import INDEX, Shape
from .folding import DATA_MOVEMENT, evaluate
from .kernel_shapes import has_doubtful_sizes, kernel_shape
from .sizes import Sizes
from .source import Node, Value

_MAX_FOLLOWED_ELEMENTS = 64
_KEEP_RANK = {"Slice", "Pad", "Resize", "Upsample", "Tile", "Split", "TopK"}
# ONNX infers nothing for these, or does not know them. Before opset 17, LayerNormalization was ONNX Runtime's own.
_KEEP_TYPE_AND_SHAPE = {
    *(("", op) for op in ("GroupNormalization", "MeanVarianceNormalization", "LayerNormalization")),
    ("", "SimplifiedLayerNormalization"),
    *(("com.microsoft", op) for op in ("Gelu", "QuickGelu", "FastGelu")),
}


Declared = tuple[np.dtype | None, Shape | None]


def declared_type(info: onnx.ValueInfoProto) -> Declared:
    tensor = info.type.tensor_type
    if not tensor.elem_type:
        return None, None
    shape = tuple(d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in tensor.shape.dim)
    return helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape if tensor.HasField("shape") else None


class Inference:
    def __init__(self, declared: dict[str, Declared], opsets: dict[str, int]) -> None:
        self._opsets = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
        self._declared = declared
        self._sizes = Sizes()
        self._shapes: dict[Value, list[int]] = {}
        self._contents: dict[Value, np.ndarray] = {}  # of tensors of sizes, some of them unknown
        self._measured: set[int] = set()  # what Shape nodes gave, which is never negative
        self._other_types: dict[Value, onnx.TypeProto] = {}  # sequences and the like

    def infer(self, node: Node) -> None:
        """Fill in the types and shapes of the node's outputs, and their values where shapes alone settle those."""
        inferred = self._ask_onnx(node)
        for value in node.writes:
            self._adopt(value, inferred.get(value.name, onnx.TypeProto()))
            value.misdeclared = any(source.misdeclared for source in node.reads)
        if (first := node.optional(0)) and first.known_shape is not None and node.writes:
            if (node.domain, node.op_type) in _KEEP_TYPE_AND_SHAPE:
                node.writes[0].dtype = first.dtype
                self._set_shape(node.writes[0], self._shape(first))
            elif not node.domain:
                self._refine_shapes(node)
                self._follow_kernel(node)
                self._follow_contents(node)
        if node.known_type == "Loop":
            self._keep_carried_ranks(node)
        for value in node.writes:
            if value.name in self._declared:
                dtype, shape = self._declared[value.name]
                value.dtype = dtype if value.dtype is None else value.dtype
                if value.known_shape is None and shape is not None:
                    is_trusted = value.name not in inferred and not value.misdeclared
                    value.known_shape = shape if is_trusted else (None,) * len(shape)
        if has_doubtful_sizes(node) or any(value.misdeclared for body in node.bodies for value in body.outputs):
            for value in node.writes:
                value.misdeclared = True
                if value.known_shape is not None:
                    self._set_shape(value, [self._sizes.new() for _ in value.known_shape])

    def _follow_kernel(self, node: Node) -> None:
        shape = kernel_shape(node)
        for value in node.writes:
            if shape is None or shape == value.known_shape:
                continue
            before = self._shape(value) if value.known_shape is not None and value.rank == len(shape) else []
            # An open size keeps its name, and what else is known of it.
            unknown = [size if self._sizes.is_unknown(size) else None for size in before] or [None] * len(shape)
            pairs = zip(shape, unknown, strict=True)
            self._set_shape(value, [(name or self._sizes.new()) if size is None else size for size, name in pairs])
            value.misdeclared = True

    def _shape(self, value: Value) -> list[int]:
        if value.constant is not None:
            return list(value.constant.shape)
        if value not in self._shapes:
            self._set_shape(value, [self._sizes.new() if size is None else size for size in value.shape])
        return self._shapes[value]

    def _set_shape(self, value: Value, shape: list[int]) -> None:
        self._shapes[value] = shape
        value.factored_shape = tuple(map(self._sizes.factors, shape))
        value.known_shape = tuple(None if self._sizes.is_unknown(size) else size for size in shape)

    def _type(self, value: Value) -> onnx.TypeProto:
        if value.dtype is None:
            return self._other_types.get(value, onnx.TypeProto())
        shape = None if value.known_shape is None else self._shape(value)
        sizes = None if shape is None else [str(size) if self._sizes.is_unknown(size) else size for size in shape]
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), sizes)

    def _ask_onnx(self, node: Node) -> dict[str, onnx.TypeProto]:
        # ONNX Runtime's own Q and DQ differ from ONNX's only in the types that they allowed earlier.
        is_alias = node.domain == "com.microsoft" and node.op_type in ("QuantizeLinear", "DequantizeLinear")
        version, domain = (21, "") if is_alias else (node.opset, node.domain)
        small = (v for v in node.reads if v.constant is not None and v.constant.size <= _MAX_FOLLOWED_ELEMENTS)
        try:
            return onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, version, domain),
                node.proto,
                {value.name: self._type(value) for value in node.reads},
                {value.name: numpy_helper.from_array(np.asarray(value.constant)) for value in small},
                opset_imports=self._opsets,
            )
        except (onnx.defs.SchemaError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return {}

    def _adopt(self, value: Value, inferred: onnx.TypeProto) -> None:
        value.dtype, shape = declared_type(onnx.ValueInfoProto(type=inferred))
        if value.dtype is None:
            self._other_types[value] = inferred
        elif shape is not None:
            names = (dimension.dim_param for dimension in inferred.tensor_type.shape.dim)
            codes = (int(name) if name.isdecimal() and self._sizes.is_unknown(int(name)) else None for name in names)
            self._set_shape(
                value, [(c or self._sizes.new()) if s is None else s for s, c in zip(shape, codes, strict=True)]
            )

    def _content(self, value: Value | None) -> np.ndarray | None:
        """The elements of a small integer tensor, with codes for those that are unknown."""
        if value is None or value.dtype is None or value.dtype.kind not in "ib" or value.known_shape is None:
            return None
        if None in value.known_shape or math.prod(self._shape(value)) > _MAX_FOLLOWED_ELEMENTS:
            return None
        if value.constant is not None:
            return value.constant.astype(INDEX)
        if value not in self._contents:
            self._contents[value] = self._each(lambda _: self._sizes.new(), np.zeros(self._shape(value), INDEX))
        return self._contents[value]

    @staticmethod
    def _each(function: Callable[..., int], *arrays: np.ndarray) -> np.ndarray:
        together = np.broadcast(*arrays)
        return np.array([function(*map(int, items)) for items in together], INDEX).reshape(together.shape)

    def _refine_shapes(self, node: Node) -> None:
        source, result = self._shape(node.input()), node.writes[0]
        target = self._content(node.optional(0 if node.op_type == "ConstantOfShape" else 1))
        sizes = None if target is None else target.ravel().tolist()
        match node.op_type:
            case "Reshape" if sizes is not None:
                self._set_shape(result, self._reshaped(source, sizes, node.attributes.get("allowzero", 0)))
            case "ConstantOfShape" if sizes is not None:
                self._set_shape(result, sizes)
            case "Expand" if sizes is not None:
                self._set_shape(result, self._broadcast(source, sizes))
            case "GreaterOrEqual" | "LessOrEqual" if node.input(1).known_shape is not None:
                self._set_shape(result, self._broadcast(source, self._shape(node.input(1))))
            case "Flatten":
                axis = node.attributes.get("axis", 1)
                self._set_shape(result, [self._sizes.product(source[:axis]), self._sizes.product(source[axis:])])
            case "Resize" if (wanted := self._content(node.optional(3))) is not None and wanted.size == len(source):
                if not node.attributes.keys() & {"axes", "keep_aspect_ratio_policy"}:
                    self._set_shape(result, wanted.tolist())
            case "Slice" if source and (axes := node.optional(3)) and axes.constant is not None:
                cut = set((axes.constant % len(source)).ravel().tolist())
                found = self._shape(result) if result.known_shape else [self._sizes.new() for _ in source]
                self._set_shape(result, [found[axis] if axis in cut else size for axis, size in enumerate(source)])
        for value in node.writes:
            if value.known_shape is None and node.op_type in _KEEP_RANK:
                value.known_shape = (None,) * len(source)

    @staticmethod
    def _keep_carried_ranks(loop: Node) -> None:
        """The result is the initial value if the body never runs, and else what the body declares."""
        for first, last, result in zip(loop.inputs[2:], loop.attributes["body"].output[1:], loop.outputs, strict=False):
            before, after = first.known_shape if first else None, declared_type(last)[1]
            if result and before is not None and after is not None and len(before) == len(after):
                result.known_shape = tuple(a if a == b else None for a, b in zip(before, after, strict=True))

    def _reshaped(self, source: list[int], target: list[int], allow_zero: bool) -> list[int]:
        copies = not allow_zero
        shape = [source[i] if size == 0 and copies and i < len(source) else size for i, size in enumerate(target)]
        rest = self._sizes.product(size for size in shape if size != -1)
        return [self._sizes.quotient(self._sizes.product(source), rest) if size < 0 else size for size in shape]

    def _broadcast(self, *shapes: list[int]) -> list[int]:
        rank = max(map(len, shapes))
        return list(map(self._broadcast_sizes, *([1] * (rank - len(shape)) + shape for shape in shapes)))

    def _broadcast_sizes(self, first: int, second: int) -> int:
        if first == second or 1 in (first, second):
            return second if first == 1 else first
        known = [size for size in (first, second) if not self._sizes.is_unknown(size)]
        return known[0] if known else self._sizes.new()

    def _follow_contents(self, node: Node) -> None:
        result = node.writes[0]
        if result.dtype is None or result.dtype.kind not in "ib" or len(node.writes) > 1:
            return
        content = self._compute_content(node)
        if content is None or content.size > _MAX_FOLLOWED_ELEMENTS:
            return
        self._set_shape(result, list(content.shape))
        self._contents[result] = content
        if not any(map(self._sizes.is_unknown, content.ravel().tolist())):
            result.constant = content.astype(result.dtype)

    def _compute_content(self, node: Node) -> np.ndarray | None:
        if node.op_type == "Shape":
            self._measured.update(self._shape(node.input()))
            start, end = node.attributes.get("start", 0), node.attributes.get("end")
            return np.array(self._shape(node.input())[start:end], INDEX)
        if node.op_type == "Size":
            return np.array(self._sizes.product(self._shape(node.input())), INDEX)
        if not all(value.from_shapes for value in node.reads) or all(v.constant is not None for v in node.reads):
            return None
        contents = [content for value in node.reads if (content := self._content(value)) is not None]
        if len(contents) < len(node.reads):
            return None
        match node.op_type:
            case "Cast" if node.output().dtype in (np.int32, np.int64):
                return contents[0]
            case "Mul":
                return self._each(lambda *factors: self._sizes.product(factors), *contents)
            case "Div":
                return self._each(self._sizes.quotient, *contents)
            case "Equal":
                return self._each(self._equal, *contents)
            case "Where" if node.input().constant is not None:
                return np.where(*contents)
        moves_sizes = node.op_type == "Concat" or all(value.constant is not None for value in node.reads[1:])
        if node.op_type in DATA_MOVEMENT and moves_sizes and len(contents) == len(node.inputs):
            return next(iter(evaluate(node, contents)), None)
        return None

    def _equal(self, first: int, second: int) -> int:
        """PyTorch's `expand` asks whether a size is -1, which the size of a tensor never is."""
        if first == second or not (self._sizes.is_unknown(first) or self._sizes.is_unknown(second)):
            return first == second
        return 0 if min(first, second) < 0 and max(first, second) in self._measured else self._sizes.new()

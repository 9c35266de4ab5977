"""Lets products and attention read and write matrices where they lie, without transposes or reshapes into heads."""

from dataclasses import dataclass, replace
from typing import Any

from ..graph.ir import Layer, Tensor
from ..graph.schema import KINDS
from .editor import Editor, rewrites

# The kinds that declare views, each with the names of its inputs.
INPUT_NAMES = {
    name: [view for attribute in kind.attributes if (view := attribute.name.removesuffix("_order")) != attribute.name][
        :-1
    ]
    for name, kind in KINDS.items()
    if kind.attributes and kind.attributes[-1].name == "output_order"
}


@dataclass(frozen=True)
class View:
    """A tensor as matrices: its last axis is cut into heads of `split` channels, and its axes are then permuted."""

    tensor: Tensor
    order: tuple[int, ...]
    split: int = 0

    @classmethod
    def of(cls, layer: Layer, name: str) -> "View":
        tensor = layer.outputs[0] if name == "output" else layer.inputs[INPUT_NAMES[layer.kind].index(name)]
        order = layer.attributes.get(f"{name}_order", range(len(tensor.shape)))
        return cls(tensor, tuple(order), layer.attributes.get(f"{name}_split", 0))

    def transposed(self) -> "View":
        return replace(self, order=(*self.order[:-2], self.order[-1], self.order[-2]))

    @property
    def is_valid(self) -> bool:
        """The engine needs either the rows or the columns to be contiguous."""
        return len(self.order) >= 2 and len(self.order) - 1 in self.order[-2:]

    def attributes(self, name: str) -> dict[str, Any]:
        return {f"{name}_order": list(self.order)} | ({f"{name}_split": self.split} if self.split else {})


def fold_input_views(editor: Editor, layer: Layer) -> list[Layer] | None:
    for position, name in enumerate(INPUT_NAMES.get(layer.kind, ())[: len(layer.inputs)]):
        view = View.of(layer, name)
        mover = editor.producer(view.tensor)
        if not mover or view.split or view.tensor.prescribed:
            continue
        if mover.kind == "transpose":
            earlier = View(mover.inputs[0], tuple(mover.attributes["order"][axis] for axis in view.order))
        elif mover.kind == "reshape" and (size := _head_size(mover, mover.inputs[0], view.tensor)):
            earlier = View(mover.inputs[0], view.order, size)
        else:
            continue
        if earlier.is_valid:
            earlier.tensor.exact |= view.tensor.exact
            inputs = [*layer.inputs[:position], earlier.tensor, *layer.inputs[position + 1 :]]
            return [replace(layer, inputs=inputs, attributes=layer.attributes | earlier.attributes(name))]
    return None


@rewrites("transpose", "reshape")
def fold_output_view(editor: Editor, layer: Layer) -> list[Layer] | None:
    product = editor.private_producer(layer.inputs[0], *INPUT_NAMES)
    if not product or any(operand.shape for operand in product.operands) or (view := View.of(product, "output")).split:
        return None
    target = layer.outputs[0]
    if layer.kind == "transpose":
        later = View(target, tuple(list(layer.attributes["order"]).index(axis) for axis in view.order))
    elif size := _head_size(layer, target, view.tensor):
        later = View(target, view.order, size)
    else:
        return None
    attributes = product.attributes | later.attributes("output")
    return [replace(product, outputs=[target], attributes=attributes)] if later.is_valid else None


def _head_size(reshape: Layer, whole: Tensor, cut: Tensor) -> int | None:
    """The size of the last axis of `cut`, if the reshape does no more than cut the last axis of `whole` in two."""
    if len(cut.shape) != len(whole.shape) + 1 or not whole.shape or whole.shape[:-1] != cut.shape[:-2]:
        return None
    heads, size = cut.shape[-2:]
    if not heads or not size or heads * size != whole.channels or 0 in whole.shape:
        return None
    sizes, copies = reshape.inputs[1].constant, reshape.attributes.get("zero_copies")
    copied = {
        axis for axis, origin in enumerate(copies or []) if origin == axis and sizes is not None and not sizes[axis]
    }
    # The count of elements settles one size that is not static, but not two.
    return size if sum(length is None for axis, length in enumerate(whole.shape) if axis not in copied) <= 1 else None

"""Fuses a product, its scale and masks, a softmax and a second product into one layer that never stores the scores."""

from dataclasses import dataclass, replace

import numpy as np

from ..graph.ir import RESULT, Layer, Step, Tensor, constant, step
from ..graph.layouts import broadcast_shape
from .affine import Term, scalar
from .editor import Editor, rewrites
from .matrix_views import View

_MAX_STEPS = 4  # between the first product and the softmax
_HIDING = -1e30  # adding this much to a score is the same as replacing it


@dataclass(frozen=True)
class _Scores:
    """product * scale + mask"""

    product: Layer
    scale: float = 1.0
    mask: Term | None = None

    def plus(self, term: Term) -> "_Scores":
        return replace(self, mask=step("add", self.mask, term) if self.mask else term)

    def times(self, factor: float) -> "_Scores":
        return _Scores(self.product, self.scale * factor, self.mask and step("mul", self.mask, factor))


@rewrites("matmul")
def delay_nan_guard(editor: Editor, layer: Layer) -> list[Layer] | None:
    """PyTorch zeroes the rows that a full mask made NaN. A whole row is NaN or none of it, so that can wait."""
    guard = editor.private_producer(layer.inputs[0], "elementwise")
    if not guard or not guard.function or guard.function.op != "select" or layer.attributes or layer.function:
        return None
    test, weights, fill = guard.function.arguments
    if not (isinstance(test, Step) and isinstance(weights, Tensor)) or scalar(fill) != 0:
        return None
    softmax, rank = editor.producer(weights), len(weights.shape)
    is_over_keys = softmax and softmax.kind == "softmax" and list(softmax.attributes["axes"]) == [rank - 1, rank]
    if not is_over_keys or (test.op, *test.arguments) != ("equal", weights, weights):
        return None
    guarded = step("select", step("equal", RESULT, RESULT), RESULT, 0)
    return [replace(layer, inputs=[weights, layer.inputs[1]], function=guarded)]


@rewrites("matmul")
def fuse_attention(editor: Editor, layer: Layer) -> list[Layer] | None:
    if layer.inputs[0] is layer.inputs[1] or set(layer.inputs) & set(layer.operands):
        return None
    a, b, output = (View.of(layer, name) for name in ("a", "b", "output"))
    return _fused(editor, layer, a, b, output) or _fused(
        editor, layer, b.transposed(), a.transposed(), output.transposed()
    )


def _fused(editor: Editor, layer: Layer, weights: View, value: View, output: View) -> list[Layer] | None:
    softmax, keys = editor.private_producer(weights.tensor, "softmax"), weights.order[-1]
    if not softmax or softmax.function or weights.split or list(softmax.attributes["axes"]) != [keys, keys + 1]:
        return None
    scores = _scores(editor, softmax.inputs[0], _MAX_STEPS)
    if not scores:
        return None
    query, key, written = (View.of(scores.product, name) for name in ("a", "b", "output"))
    if written.transposed().order == weights.order:
        query, key, written = key.transposed(), query.transposed(), written.transposed()
    if written.split or written.order != weights.order:
        return None
    views = {"query": query, "key": key.transposed(), "value": value}
    layers: list[Layer] = []
    if scores.mask:
        mask, layers = _mask_tensor(scores.mask, softmax)
        if not (mask_view := _mask_view(mask, weights.order)):
            return None
        views["mask"], mask_view.tensor.exact = mask_view, True
    attributes = {"scale": scores.scale} | output.attributes("output")
    for name, view in views.items():
        attributes |= view.attributes(name)
    inputs = [view.tensor for view in views.values()]
    return [*layers, replace(layer, kind="attention", inputs=inputs, attributes=attributes)]


def _scores(editor: Editor, term: Term, steps: int) -> _Scores | None:
    layer = editor.private_producer(term, "matmul", "elementwise") if isinstance(term, Tensor) else None
    if layer and layer.kind == "matmul":
        return None if layer.function else _Scores(layer)
    if not layer or not layer.function or not steps:
        return None
    op, arguments = layer.function.op, layer.function.arguments
    for position, argument in enumerate(arguments):
        others = [other for index, other in enumerate(arguments) if index != position]
        if not others or not all(isinstance(other, Tensor) and other is not argument for other in others):
            continue
        inner, number = _scores(editor, argument, steps - 1), scalar(others[-1])
        if inner and op == "add":
            return inner.plus(others[0])
        if inner and number and 0 < abs(number) < np.inf and (op == "mul" or (op == "div" and position == 0)):
            return inner.times(number if op == "mul" else 1 / number)
        if inner and op == "select" and position > 0 and number is not None and number <= _HIDING:
            return replace(
                inner, mask=step("select", *(inner.mask or 0 if i == position else a for i, a in enumerate(arguments)))
            )
    return None


def _mask_tensor(mask: Term, softmax: Layer) -> tuple[Tensor, list[Layer]]:
    """The mask, and the layer that computes it if it is made of several."""
    if not isinstance(mask, Step):
        return mask, []
    shape = broadcast_shape([item.shape for item in mask.walk() if isinstance(item, Tensor)])
    tensor = Tensor(f"{softmax.name}/mask", shape)
    return tensor, [Layer("elementwise", f"{softmax.name}/mask", [], [tensor], function=mask)]


def _mask_view(mask: Tensor, order: tuple[int, ...]) -> View | None:
    missing = len(order) - len(mask.shape)
    if mask.constant is not None:
        return View(constant(mask.constant.reshape((1,) * missing + mask.constant.shape), mask.name), order)
    if len(mask.shape) < 2 or order[:missing] != tuple(range(missing)):
        return None
    return View(mask, tuple(axis - missing for axis in order[missing:]))

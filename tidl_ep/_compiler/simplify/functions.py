"""Merges element-wise layers with each other and into the layers before them, so that values stay in the cache.

Chains on one tensor are merged first. Otherwise, in silu(a) + silu(b), the layer that writes `a` would be left
without its activation, and its result would be rounded to 8 bits before it.
"""

from dataclasses import replace

from ..graph.ir import FLOAT, RESULT, Layer, Step, Tensor, rounded_to
from ..graph.queries import variables
from ..graph.schema import Trait, kinds_with
from .affine import Term
from .algebra import shorten
from .editor import Editor, copy_of, substitute

_MAX_STEPS = _MAX_OPERANDS = 64


def shorten_function(editor: Editor, layer: Layer) -> list[Layer] | None:
    """Leaves alone the arithmetic of exact tensors, in which every rounding counts."""
    if not layer.function or layer.outputs[0].exact:
        return None
    shorter = shorten(layer.function)
    if isinstance(shorter, Tensor):
        return [copy_of(shorter, layer)]
    if shorter is RESULT:
        return [replace(layer, function=None)]
    if _size(shorter) < _size(layer.function) or _slow_steps(shorter) < _slow_steps(layer.function):
        return [replace(layer, function=shorter)]
    return None


def merge_chain(editor: Editor, layer: Layer) -> list[Layer] | None:
    return _absorb(editor, layer, frozenset({"elementwise"}), one_tensor=True)


def fuse_activation(editor: Editor, layer: Layer) -> list[Layer] | None:
    return _absorb(editor, layer, kinds_with(Trait.FUSES), one_tensor=True)


def merge_functions(editor: Editor, layer: Layer) -> list[Layer] | None:
    return _absorb(editor, layer, frozenset({"elementwise"}), one_tensor=False)


def fuse_function(editor: Editor, layer: Layer) -> list[Layer] | None:
    return _absorb(editor, layer, kinds_with(Trait.FUSES), one_tensor=False)


def function_of(layer: Layer) -> Term:
    return layer.function or (layer.inputs[0] if layer.kind == "elementwise" else RESULT)


def _absorb(editor: Editor, layer: Layer, kinds: frozenset[str], one_tensor: bool) -> list[Layer] | None:
    if layer.kind != "elementwise":
        return None
    target, operands = layer.outputs[0], variables(layer)
    sources = [(tensor, producer) for tensor in operands if (producer := editor.producer(tensor))]
    # The latest layer's other operands are all computed by then, and its own input is still in the cache.
    for tensor, producer in sorted(sources, key=lambda pair: -(editor.position(pair[1]) or 0)):
        if producer.kind not in kinds or len(producer.outputs) > 1 or not editor.is_private(tensor):
            continue
        if tensor.dtype != FLOAT or (tensor.exact and not target.exact) or _is_broadcast(tensor, target):
            continue
        involved = {*operands, *(variables(producer) if producer.kind == "elementwise" else [RESULT])} - {tensor}
        if one_tensor and len(involved) > 1:
            continue
        inner, outer = rounded_to(function_of(producer), tensor.prescribed), function_of(layer)
        function = substitute(outer, {tensor: inner}) if isinstance(outer, Step) else inner
        if isinstance(function, Tensor):
            return [copy_of(function, layer)]
        if _size(function) <= _MAX_STEPS and len(function.walk()) - _size(function) <= _MAX_OPERANDS:
            if producer.kind == "elementwise":
                return [replace(layer, inputs=[], function=function)]
            return [replace(producer, outputs=[target], function=None if function is RESULT else function)]
    return None


def _is_broadcast(operand: Tensor, result: Tensor) -> bool:
    """Then merging would compute the operand's elements many times over."""
    if len(operand.shape) != len(result.shape):
        return True
    return any(ours == 1 != theirs for ours, theirs in zip(operand.shape, result.shape, strict=True))


def _size(function: Step) -> int:
    return sum(isinstance(item, Step) for item in function.walk())


def _slow_steps(function: Step) -> int:
    """Decides among functions of one length: multiplying beats dividing, and clamp beats min and max."""
    return sum(isinstance(item, Step) and item.op in ("div", "min", "max") for item in function.walk())

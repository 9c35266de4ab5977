"""Recognises RMS, layer and group normalisation and softmax, where a model spells them out.

As one layer they make one pass, and their squares and exponentials are never quantized.
"""

import math
from dataclasses import replace

from ..graph.ir import Layer, Step, Tensor
from .affine import Term, numbers, scalar
from .editor import Editor, rewrites, unnamed
from .patterns import arguments_of, producer_of


def recognise_normalization(editor: Editor, layer: Layer) -> list[Layer] | None:
    """x / sqrt(mean(x * x) + epsilon)."""
    for x, divisor in _quotients(editor, layer):
        (radicand,) = arguments_of(editor, divisor, "sqrt") or (None,)
        if radicand is None:
            continue
        mean, epsilon = _without_shift(editor, radicand)
        reduce = _reduction(editor, mean, "mean")
        if reduce and _same(editor, _squared(editor, reduce.inputs[0]), x) and _fits(x, layer):
            attributes = {"axes": reduce.attributes["axes"], "centre": 0, "epsilon": epsilon}
            return [replace(layer, kind="normalize", inputs=[x], attributes=attributes, function=None)]
    return None


def recognise_softmax(editor: Editor, layer: Layer) -> list[Layer] | None:
    """exp(x) / sum(exp(x))."""
    for powers, divisor in _quotients(editor, layer):
        reduce, (x,) = _reduction(editor, divisor, "sum"), arguments_of(editor, powers, "exp") or (None,)
        if reduce and reduce.inputs[0] is powers and isinstance(x, Tensor) and _fits(x, layer):
            attributes = {"axes": reduce.attributes["axes"]}
            return [replace(layer, kind="softmax", inputs=[x], attributes=attributes, function=None)]
    return None


@rewrites("normalize", "softmax")
def absorb_centring(editor: Editor, layer: Layer) -> list[Layer] | None:
    """A normalisation can subtract the mean itself, and a softmax always subtracts the maximum."""
    if "group" in layer.attributes:
        return None
    x, centre = arguments_of(editor, layer.inputs[0], "sub") or (None, None)
    reduce = centre and _reduction(editor, centre, "mean" if layer.kind == "normalize" else "max")
    if not reduce or reduce.inputs[0] is not x or reduce.attributes["axes"] != layer.attributes["axes"]:
        return None
    changes = {"centre": 1} if layer.kind == "normalize" else {}
    return [replace(layer, inputs=reduce.inputs[:1], attributes=layer.attributes | changes)]


@rewrites("reshape")
def recognise_groups(editor: Editor, layer: Layer) -> list[Layer] | None:
    """PyTorch's GroupNorm: an instance normalisation of [N, groups, -1], which would need the channels first."""
    tensor, output = layer.inputs[0], layer.outputs[0]
    if (arguments := arguments_of(editor, tensor, "fma")) and _all(arguments[1], 1) and _all(arguments[2], 0):
        normalize = producer_of(editor, arguments[0], "normalize")
    else:
        normalize = producer_of(editor, tensor, "normalize")
    split = normalize and producer_of(editor, normalize.inputs[0], "reshape")
    transpose = split and producer_of(editor, split.inputs[0], "transpose")
    if not normalize or not split or not transpose or list(normalize.attributes["axes"]) != [2, 3]:
        return None
    image, grouped, rank = transpose.inputs[0], tensor.shape, len(output.shape)
    if list(transpose.attributes["order"]) != [0, rank - 1, *range(1, rank - 1)] or len(grouped) != 3:
        return None
    # With only the batch left open, equal static sizes mean equal shapes.
    if output.shape != split.inputs[0].shape or not all(output.shape[1:]) or not (groups := grouped[1]):
        return None
    channels, sizes = image.channels or 1, split.inputs[1].constant
    copies_batch = sizes is not None and sizes[0] == 0 == split.attributes.get("zero_copies", [-1])[0]
    keeps_batch = copies_batch or (grouped[2] or 0) * groups == math.prod(size or 0 for size in output.shape[1:])
    if channels % groups or not keeps_batch:
        return None
    result = unnamed(image, "normalized", prescribed=None)
    attributes = normalize.attributes | {"axes": [1, rank - 1], "group": channels // groups}
    return [
        replace(normalize, inputs=[image], outputs=[result], attributes=attributes),
        replace(layer, kind="transpose", inputs=[result], attributes=transpose.attributes),
    ]


def _all(term: Term, number: float) -> bool:
    return (array := numbers(term)) is not None and bool((array == number).all())


def _quotients(editor: Editor, layer: Layer) -> list[tuple[Tensor, Term]]:
    """The ways to read the layer as a tensor divided by something."""
    function = layer.function
    if layer.kind != "elementwise" or not function or function.op not in ("div", "mul"):
        return []
    first, second = function.arguments
    pairs = [(first, second)]
    if function.op == "mul":
        pairs = [(x, divisor) for x, y in (*pairs, (second, first)) if (divisor := _inverse(editor, y))]
    return [(x, divisor) for x, divisor in pairs if isinstance(x, Tensor)]


def _inverse(editor: Editor, term: Term) -> Term | None:
    if (arguments := arguments_of(editor, term, "div")) and scalar(arguments[0]) == 1:
        return arguments[1]
    if (arguments := arguments_of(editor, term, "pow")) and scalar(arguments[1]) == -0.5:
        return Step("sqrt", arguments[:1])
    return None


def _without_shift(editor: Editor, term: Term) -> tuple[Term, float]:
    arguments = arguments_of(editor, term, "add")
    for operand, other in zip(arguments, reversed(arguments), strict=True):
        if (shift := scalar(other)) is not None:
            return operand, shift
    return term, 0.0


def _reduction(editor: Editor, term: Term, op: str) -> Layer | None:
    layer = producer_of(editor, term, "reduce")
    return layer if layer and layer.attributes["op"] == op and layer.attributes["keep_axes"] else None


def _squared(editor: Editor, term: Term) -> Term | None:
    if (arguments := arguments_of(editor, term, "mul")) and arguments[0] is arguments[1]:
        return arguments[0]
    arguments = arguments_of(editor, term, "pow")
    return arguments[0] if arguments and scalar(arguments[1]) == 2 else None


def _same(editor: Editor, first: Term | None, second: Term) -> bool:
    """Some exporters subtract the mean twice over."""
    if first is None or first is second:
        return first is second
    difference = arguments_of(editor, first, "sub")
    return bool(difference) and difference == arguments_of(editor, second, "sub")


def _fits(x: Tensor, layer: Layer) -> bool:
    return len(x.shape) == len(layer.outputs[0].shape)

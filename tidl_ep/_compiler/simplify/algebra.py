"""Shortens functions: collapses scales and shifts, and recognises clamps and gated activations however spelt."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from ..graph.ir import Graph, Step, step
from .affine import Affine, Term, scalar

_SAME = 1e-6  # constants that differ by less are one number, rounded differently


def shorten(function: Step) -> Term:
    return _rebuild(function, lambda item: _collapse(_gated(_sigmoid(_clamp(item)))))


def contract_multiply_adds(graph: Graph) -> None:
    """Comes last, since it hides products from the other rewrites."""
    for layer in graph.layers:
        if layer.function and not layer.outputs[0].exact:
            contracted = _contract(layer.function)
            assert isinstance(contracted, Step)
            layer.function = contracted


def _contract(function: Step) -> Term:
    steps = [item for item in function.walk() if isinstance(item, Step)]
    uses = Counter(argument for item in steps for argument in item.arguments)
    made: dict[Term, Term] = {}
    for item in steps:
        arguments = [made.get(argument, argument) for argument in item.arguments]
        made[item] = Step(item.op, tuple(arguments)) if arguments else item
        for side in (0, 1) if item.op == "add" else ():
            product = arguments[side]
            if isinstance(product, Step) and product.op == "mul" and uses[item.arguments[side]] == 1:
                made[item] = Step("fma", (*product.arguments, arguments[1 - side]))
    return made[function]


def _rebuild(function: Step, rewrite: Callable[[Term], Term]) -> Term:
    made: dict[Term, Term] = {}
    for item in function.walk():
        if isinstance(item, Step) and item.arguments:
            made[item] = rewrite(Step(item.op, tuple(made.get(argument, argument) for argument in item.arguments)))
    return made.get(function, function)


def _arguments(term: Term, op: str) -> tuple[Term, ...]:
    return term.arguments if isinstance(term, Step) and term.op == op else ()


def clamp_bounds(term: Term) -> tuple[Term, float, float] | None:
    """The operand and the limits of a clamp to two numbers, also one spelt with min or max."""
    if arguments := _arguments(term, "clamp"):
        low, high = map(scalar, arguments[1:])
        return (arguments[0], low, high) if low is not None and high is not None and low <= high else None
    for op in ("min", "max"):
        arguments = _arguments(term, op)
        for operand, other in zip(arguments, reversed(arguments), strict=True):
            if (limit := scalar(other)) is not None:
                return (operand, -math.inf, limit) if op == "min" else (operand, limit, math.inf)
    return None


def _clamp(term: Term) -> Term:
    if (outer := clamp_bounds(term)) is None:
        return term
    operand, low, high = outer
    if inner := clamp_bounds(operand):
        operand, (low, high) = inner[0], np.clip(inner[1:], low, high)
    return step("clamp", operand, low, high)


def _collapse(term: Term) -> Term:
    """A positive scale moves inside a clamp, where the layer before may absorb it."""
    affine = Affine.of(term)
    if (
        affine.is_uniform
        and affine.scale > 0
        and (affine.scales or affine.shifts)
        and (inner := clamp_bounds(affine.base))
    ):
        moved = Affine.of(inner[0]).then(affine.scale, affine.shift)
        if moved:
            return step("clamp", moved.term(), *(float(limit * affine.scale + affine.shift) for limit in inner[1:]))
    return term if affine.base is term else affine.term()


def _sigmoid(term: Term) -> Term:
    """x / (1 + exp(u)) is x * sigmoid(-u)."""
    if arguments := _arguments(term, "div"):
        below = Affine.of(arguments[1])
        power = _arguments(below.base, "exp")
        if power and below.is_uniform and below.scale == below.shift == 1:
            return step("mul", arguments[0], step("sigmoid", Affine.of(step("neg", power[0])).term()))
    return term


def _gate(term: Term) -> tuple[str, Affine | None, float] | None:
    """The activation f, the argument u and the number k for which the term is k * f(u) / u."""
    outer = Affine.of(term)
    if not outer.is_uniform:
        return None
    scale, shift = float(outer.scale), float(outer.shift)
    if (inner := _arguments(outer.base, "sigmoid")) and shift == 0:
        return "silu", Affine.of(inner[0]), scale
    if (inner := _arguments(outer.base, "erf")) and math.isclose(shift, scale, rel_tol=_SAME):
        return "gelu", Affine.of(inner[0]).then(math.sqrt(2)), 2 * scale
    if clamp := clamp_bounds(outer.base):
        operand, low, high = clamp
        if 0 < high - low < math.inf and math.isclose(scale * low, -shift, rel_tol=_SAME):
            stretch = 6 / (high - low)
            return "hardswish", Affine.of(operand).then(stretch, -3 - low * stretch), scale * (high - low)
    return None


def _gated(term: Term) -> Term:
    factors = _arguments(term, "mul")
    for linear, other in zip(factors, reversed(factors), strict=True):
        op, argument, gain = _gate(other) or ("", None, 0.0)
        factor = Affine.of(linear)
        if argument and argument.base is factor.base and (ratio := _ratio(factor, argument)):
            # The factor is the model's own number, while the argument was worked back from rounded constants.
            exact = factor.then(1 / ratio) if abs(ratio - 1) > _SAME else factor
            if exact:
                return step("mul", step(op, exact.term()), gain * ratio)
    return term


def _ratio(first: Affine, second: Affine) -> float | None:
    """The number that turns the second into the first."""
    if first.scale.shape != second.scale.shape or not second.scale.any():
        return None
    if second.shift.ndim and first.shift.shape != second.shift.shape:
        return None
    largest = np.abs(second.scale).argmax()
    ratio = float(first.scale.flat[largest] / second.scale.flat[largest])
    scales_agree = np.allclose(first.scale, ratio * second.scale, rtol=_SAME, atol=0)
    return ratio if scales_agree and np.allclose(first.shift, ratio * second.shift, _SAME, _SAME * abs(ratio)) else None

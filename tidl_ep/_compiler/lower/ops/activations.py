"""Functions of one tensor, composed from the engine's steps."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...graph.ir import FLOAT, Step, step
from ...read.source import Node, require
from ..builder import Builder
from ._functions import Term, require_exact, write_function
from ._layers import integer_op
from .registry import lowers

add, sub, mul, div = (partial(step, op) for op in ("add", "sub", "mul", "div"))


def _relu(x: Term) -> Step:
    return step("clamp", x, 0, math.inf)


def _elu(x: Term, alpha: float = 1.0, stretch: float = 1.0) -> Step:
    below = step("min", x, 0)
    return step("fma", step("expm1", below if stretch == 1 else div(below, stretch)), alpha, _relu(x))


def _softplus(x: Term) -> Step:
    return add(_relu(x), step("log1p", step("exp", step("neg", step("abs", x)))))


def _mish(x: Term) -> Step:
    """With e = exp(x), tanh(softplus(x)) is n / (n + 2) for n = e (e + 2). Past 20 that is 1 in float32."""
    e = step("exp", step("min", x, 20))
    n = mul(e, add(e, 2))
    return mul(x, div(n, add(n, 2)))


def _gelu(x: Term, approximate: str = "none") -> Step:
    if approximate == "none":
        return step("gelu", x)
    slope = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(u)) / 2 is sigmoid(2 u)
    return mul(x, step("sigmoid", mul(x, step("fma", mul(x, x), 0.044715 * slope, slope))))


def _with_sign_of(x: Term, magnitude: Term) -> Step:
    return step("select", step("less", x, 0), step("neg", magnitude), magnitude)


def _asinh(x: Term) -> Step:
    size = step("abs", x)
    rest = div(size, add(div(1, size), step("sqrt", add(div(1, mul(size, size)), 1))))  # x * x may overflow
    return _with_sign_of(x, step("select", step("less", size, 1e-9), size, step("log1p", add(size, rest))))


def _shrink(x: Term, bias: float = 0.0, lambd: float = 0.5) -> Step:
    above = step("select", step("less", lambd, x), sub(x, bias), 0)
    return step("select", step("less", x, -lambd), add(x, bias), above)


# Each takes the operator's attributes by their ONNX names.
_CONTINUOUS: dict[str, Callable[..., Step]] = {
    **{name: partial(step, name.lower()) for name in ("Sqrt", "Exp", "Log", "Sigmoid", "Tanh", "Erf", "HardSwish")},
    **{name: partial(step, name.lower()) for name in ("Sin", "Cos", "Atan")},
    "Relu": _relu,
    "LeakyRelu": lambda x, alpha=0.01: step("prelu", x, alpha),
    "Elu": _elu,
    "Celu": lambda x, alpha=1.0: _elu(x, alpha, alpha),
    "Selu": lambda x, alpha=1.6732632423543772, gamma=1.0507009873554805: mul(_elu(x, alpha), gamma),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: step("clamp", step("fma", x, alpha, beta), 0, 1),
    "Swish": lambda x, alpha=1.0: mul(x, step("sigmoid", mul(x, alpha))),
    "Softplus": _softplus,
    "Softsign": lambda x: div(x, add(step("abs", x), 1)),
    "Mish": _mish,
    "Gelu": _gelu,
    "Reciprocal": lambda x: div(1, x),
    "Tan": lambda x: div(step("sin", x), step("cos", x)),
    "Asin": lambda x: step("atan", div(x, step("sqrt", mul(sub(1, x), add(x, 1))))),
    "Acos": lambda x: mul(step("atan", step("sqrt", div(sub(1, x), add(x, 1)))), 2),
    "Sinh": lambda x: mul(sub(step("expm1", x), step("expm1", step("neg", x))), 0.5),
    "Cosh": lambda x: mul(add(step("exp", x), step("exp", step("neg", x))), 0.5),
    "Asinh": _asinh,
    "Acosh": lambda x: step("log", step("fma", step("sqrt", sub(x, 1)), step("sqrt", add(x, 1)), x)),
    "Atanh": lambda x: mul(sub(step("log1p", x), step("log1p", step("neg", x))), 0.5),
}
_JUMPING: dict[str, Callable[..., Step]] = {
    "Floor": partial(step, "floor"),
    "Round": partial(step, "round"),
    "Ceil": lambda x: step("neg", step("floor", step("neg", x))),
    "Sign": lambda x: step("select", step("equal", x, x), sub(step("less", 0, x), step("less", x, 0)), x),
    "ThresholdedRelu": lambda x, alpha=1.0: step("select", step("less", alpha, x), x, 0),
    "Shrink": _shrink,
}


@lowers(*_CONTINUOUS)
def continuous(builder: Builder, node: Node) -> None:
    """No limits."""
    write_function(builder, node, [node.input()], partial(_CONTINUOUS[node.op_type], **node.attributes))


@lowers("Gelu", "QuickGelu", domain="com.microsoft")
def contributed_gelu(builder: Builder, node: Node) -> None:
    """No limits."""
    quick = partial(_CONTINUOUS["Swish"], alpha=node.attributes.get("alpha", 1.702))
    write_function(builder, node, [node.input()], _gelu if node.op_type == "Gelu" else quick)


@lowers("Abs", "Neg")
def sign_change(builder: Builder, node: Node) -> None:
    """Floats, or sizes and indices."""
    if not _lower_on_sizes(builder, node):
        write_function(builder, node, [node.input()], partial(step, node.op_type.lower()))


@lowers(*_JUMPING)
def jumping(builder: Builder, node: Node) -> None:
    """The input must be exact: an input of the model, or computed from shapes."""
    if node.op_type == "Sign" and _lower_on_sizes(builder, node):
        return
    is_continuous = node.op_type == "Shrink" and node.attributes.get("bias", 0) == node.attributes.get("lambd", 0.5)
    write_function(builder, node, [node.input()], partial(_JUMPING[node.op_type], **node.attributes))
    if not is_continuous:
        require_exact(builder, node.input())


@lowers("Clip")
def clip(builder: Builder, node: Node) -> None:
    """Floats, or sizes and indices. The bounds may be variable."""
    x, bounds = node.input(), {"min": node.optional(1), "max": node.optional(2)}
    given = {name: bound for name, bound in bounds.items() if bound}
    if x.dtype != FLOAT and node.takes_integers:
        result = builder.read(x)
        for name, bound in given.items():
            result = integer_op(builder, "max" if name == "min" else "min", result, builder.read(bound))
        builder.write(node.output(), result)
        return
    require(all(bound.shape in ((), (1,)) for bound in given.values()), "its bounds are not single numbers")

    def clamp(operand: Term, *limits: Term) -> Step:
        found = node.attributes | dict(zip(given, limits, strict=True))
        return step("clamp", operand, found.get("min", -np.inf), found.get("max", np.inf))

    write_function(builder, node, [x, *given.values()], clamp)


def _lower_on_sizes(builder: Builder, node: Node) -> bool:
    if node.input().dtype == FLOAT or not node.takes_integers:
        return False
    builder.write(node.output(), integer_op(builder, node.op_type.lower(), builder.read(node.input())))
    return True

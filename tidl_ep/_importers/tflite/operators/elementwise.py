"""Operators that work element by element, in whatever order the axes lie."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from ..operation import FLOAT, Operation, Order, Value, native, require
from ..reader import Quantization
from .registry import converts

_UNARY = {
    **{name.upper(): name for name in ("Abs", "Ceil", "Cos", "Elu", "Exp", "Floor", "Log", "Neg", "Relu", "Round")},
    **{name.upper(): name for name in ("Sign", "Sin", "Sqrt", "Tanh")},
    **{"HARD_SWISH": "HardSwish", "LOGICAL_NOT": "Not", "LOGISTIC": "Sigmoid"},
}
_BINARY = {
    **{name.upper(): name for name in ("Add", "Div", "Equal", "Greater", "Less", "Mul", "Pow", "Sub")},
    **{"GREATER_EQUAL": "GreaterOrEqual", "LESS_EQUAL": "LessOrEqual", "LOGICAL_AND": "And", "LOGICAL_OR": "Or"},
    **{"MAXIMUM": "Max", "MINIMUM": "Min", "PRELU": "PRelu"},
}
_CLAMPS = {"RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0), "RELU_0_TO_1": (0.0, 1.0)}


def common_order(op: Operation) -> Order:
    """That of an input with the most axes; a convolution's result wins, since another will probably follow."""
    orders = [op.order(index) for index in range(max(len(op.operator.inputs), 1))]
    return max(orders, key=lambda order: (len(order), order != native(len(order))))


def _broadcast(op: Operation, index: int, order: Order) -> str:
    missing = len(order) - op.rank(index)
    if not missing:
        return op.read(index, order)
    if order == native(len(order)) or set(op.shape(index)) <= {1}:
        return op.read(index)
    if op.is_constant(index):
        return op.graph.named(op.name, op.constant(index)[(None,) * missing].transpose(order))
    return op.arranged(Value(op.node("Unsqueeze", op.read(index), list(range(missing))), native(len(order))), order)


def _function(count: int | None, *kinds: str) -> Callable[[Callable[..., str]], None]:
    """Registers a function of the operation and its `count` inputs, which are ready to broadcast."""

    def register(compute: Callable[..., str]) -> None:
        @converts(*kinds)
        def convert(op: Operation) -> Value:
            given, order = len(op.operator.inputs), common_order(op)
            require(count in (None, given), f"it takes {count} input(s), not {given}")
            return Value(op.activated(compute(op, *(_broadcast(op, index, order) for index in range(given)))), order)

    return register


_function(1, *_UNARY)(lambda op, x: op.node(_UNARY[op.operator.kind], x))
_function(1, *_CLAMPS)(lambda op, x: op.node("Clip", x, *_CLAMPS[op.operator.kind]))
_function(1, "LEAKY_RELU")(lambda op, x: op.node("LeakyRelu", x, alpha=float(op.option("Alpha"))))
_function(1, "GELU")(lambda op, x: op.node("Gelu", x, approximate="tanh" if op.option("Approximate") else "none"))
_function(1, "RSQRT")(lambda op, x: op.node("Reciprocal", op.node("Sqrt", x)))
_function(1, "SQUARE")(lambda op, x: op.node("Mul", x, x))
_function(2, *_BINARY)(lambda op, a, b: op.node(_BINARY[op.operator.kind], a, b))
_function(2, "NOT_EQUAL")(lambda op, a, b: op.node("Not", op.node("Equal", a, b)))
_function(2, "SQUARED_DIFFERENCE")(lambda op, a, b: op.node("Mul", *[op.node("Sub", a, b)] * 2))
_function(None, "ADD_N")(lambda op, *terms: reduce(lambda a, b: op.node("Add", a, b), terms))


@_function(2, "FLOOR_DIV", "FLOOR_MOD")
def _floor_division(op: Operation, a: str, b: str) -> str:
    quotient = op.operator.kind == "FLOOR_DIV"
    if op.dtype() == FLOAT:
        whole = op.node("Floor", op.node("Div", a, b))
        return whole if quotient else op.node("Sub", a, op.node("Mul", whole, b))
    rest = op.node("Mod", a, b)
    return op.node("Div", op.node("Sub", a, rest), b) if quotient else rest


@_function(3, "SELECT", "SELECT_V2")
def _select(op: Operation, mask: str, a: str, b: str) -> str:
    if op.operator.kind == "SELECT" and op.rank(0) == 1 < op.rank(1):  # it chooses whole rows
        mask = op.node("Reshape", op.read(0), [-1 if axis == 0 else 1 for axis in common_order(op)])
    return op.node("Where", mask, a, b)


@_function(1, "CAST")
def _cast(op: Operation, x: str) -> str:
    source, target = op.tensor(0), op.operator.outputs[0]
    if source.quantization and op.dtype() == FLOAT:  # it reads the codes
        x = op.quantized(x, source.quantization)
    y = op.cast(x, FLOAT if target.dtype.kind == "f" else target.dtype)
    return op.dequantized(y, target.quantization) if target.quantization and target.dtype.itemsize <= 2 else y


@_function(1, "FAKE_QUANT")
def _fake_quant(op: Operation, x: str) -> str:
    low, high, bits = op.option("Min"), op.option("Max"), op.option("NumBits")
    require(
        2 <= bits <= 16 and -1e30 < low < high < 1e30 and not op.option("NarrowRange"), "its range is not supported"
    )
    top = (1 << bits) - 1
    scale = (high - low) / top
    zero = np.clip(np.floor(0.5 - low / scale), 0, top)
    codes = Quantization(np.array([scale], FLOAT), np.array([zero], np.uint8 if bits <= 8 else np.uint16), 0)
    clipped = x if bits in (8, 16) else op.node("Clip", x, float(-zero * scale), float((top - zero) * scale))
    return op.dequantized(op.quantized(clipped, codes), codes)


@converts("QUANTIZE", "DEQUANTIZE", "DENSIFY")
def _change_of_format(op: Operation) -> Value | None:
    """Values are real throughout, and take the output's format as any result does."""
    if op.operator.kind == "QUANTIZE" or op.tensor(0).constant is None:
        return op.value()
    op.conversion.aliases[op.operator.outputs[0]] = op.tensor(0)
    return None

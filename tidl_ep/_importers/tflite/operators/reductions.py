"""Operators that work along some axes."""

import numpy as np

from ..operation import CHANNELS_FIRST, Operation, Value, require, without_axes
from .registry import converts

_REDUCTIONS = {
    **{"MEAN": "ReduceMean", "SUM": "ReduceSum", "REDUCE_PROD": "ReduceProd"},
    **{"REDUCE_MAX": "ReduceMax", "REDUCE_MIN": "ReduceMin", "REDUCE_ANY": "ReduceMax", "REDUCE_ALL": "ReduceMin"},
}


def _last_axis(op: Operation) -> int:
    return op.order().index(op.axis(-1))


@converts(*_REDUCTIONS)
def _reduce(op: Operation) -> Value:
    x, axes, keep = op.value(), {op.axis(axis) for axis in op.integers(1)}, bool(op.option("KeepDims"))
    if not axes:
        return x
    y = op.node(_REDUCTIONS[op.operator.kind], x.name, sorted(map(x.order.index, axes)), keepdims=int(keep))
    return Value(y, x.order if keep else without_axes(x.order, axes))


@converts("ARG_MAX", "ARG_MIN")
def _arg_extreme(op: Operation) -> Value:
    x, axis = op.value(), op.axis(op.integers(1, 1)[0])
    y = op.node("ArgMax" if op.operator.kind == "ARG_MAX" else "ArgMin", x.name, axis=x.order.index(axis), keepdims=0)
    return Value(y, without_axes(x.order, [axis]))


@converts("TOPK_V2")
def _top_k(op: Operation) -> list[Value]:
    count = op.integers(1, 1)
    require(count[0] > 0, "its k must be positive")
    return [Value(y, op.order()) for y in op.nodes("TopK", 2, op.value().name, count, axis=_last_axis(op))]


@converts("CUMSUM")
def _cumulative_sum(op: Operation) -> Value:
    x, flags = op.value(), {name.lower(): int(op.option(name)) for name in ("Exclusive", "Reverse")}
    return Value(op.node("CumSum", x.name, np.int64(x.order.index(op.axis(op.integers(1, 1)[0]))), **flags), x.order)


@converts("SOFTMAX")
def _softmax(op: Operation) -> Value:
    x, beta = op.value().name, float(op.option("Beta"))
    return Value(op.node("Softmax", x if beta == 1 else op.node("Mul", x, beta), axis=_last_axis(op)), op.order())


converts("LOG_SOFTMAX")(lambda op: Value(op.node("LogSoftmax", op.value().name, axis=_last_axis(op)), op.order()))


@converts("L2_NORMALIZATION")
def _l2_normalization(op: Operation) -> Value:
    return Value(op.activated(op.node("LpNormalization", op.value().name, axis=_last_axis(op), p=2)), op.order())


@converts("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(op: Operation) -> Value:
    size = 2 * op.option("Radius") + 1
    require(size > 0, "its radius is negative")
    alpha, beta, bias = (float(op.option(name)) for name in ("Alpha", "Beta", "Bias"))
    y = op.node("LRN", op.read(0, CHANNELS_FIRST), size=size, alpha=alpha * size, beta=beta, bias=bias)
    return Value(y, CHANNELS_FIRST)

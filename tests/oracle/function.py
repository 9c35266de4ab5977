"""The element-wise function that ends a layer, or is one."""

import numpy as np
from oracle import transcendental
from oracle.codec import F32, fma, load, maximum, minimum, store

from tidl_ep._compiler.graph.ir import RESULT, Tensor


def _hardswish(x):
    bounded = maximum(F32(-3), x)
    return bounded * minimum(F32(1), (bounded + F32(3)) * F32(1 / 6))


UNARY = {
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "round": np.rint,
    "hardswish": _hardswish,
    **{
        name: getattr(transcendental, name)
        for name in ("exp", "expm1", "log", "log1p", "sigmoid", "tanh", "erf", "sin", "cos", "atan", "silu", "gelu")
    },
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": lambda a, b: np.where(np.isnan(a), a, minimum(a, b)),
    "max": lambda a, b: np.where(np.isnan(a), a, maximum(a, b)),
    "pow": transcendental.power,
    "less": np.less,
    "equal": np.equal,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
}
TERNARY = {
    "fma": fma,
    "clamp": lambda x, low, high: minimum(high, maximum(low, x)),
    "select": lambda condition, a, b: np.where(condition != 0, a, b),
}
STEPS = UNARY | BINARY | TERNARY


@np.errstate(all="ignore")
def apply(function, result=None, stored=None):
    """The function's float32 values. `stored` maps each operand that is no constant to its codes or floats."""
    if function is None:
        return result
    values = {}
    for item in function.walk():
        if item is RESULT:
            values[item] = result
        elif isinstance(item, Tensor):
            values[item] = load(stored[item] if item.constant is None else item.constant, item.quantization)
        else:
            values[item] = np.asarray(STEPS[item.op](*(values[argument] for argument in item.arguments)), F32)
    return values[function]


def finish(layer, result, stored=None):
    """What a layer stores in its first output, given its own float32 result."""
    return store(apply(layer.function, result, stored), layer.outputs[0].quantization)


def elementwise(layer, stored):
    """What a layer of the kind `elementwise` stores."""
    own = load(stored[layer.inputs[0]], layer.inputs[0].quantization) if layer.inputs else None
    return finish(layer, own, stored)

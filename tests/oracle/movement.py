"""The moving layers in NumPy, where NumPy has no function of the same meaning."""

import numpy as np


def depth_to_space(image, blocks):
    n, h, w, c = image.shape
    parts = image.reshape(n, h, w, *blocks, c // np.prod(blocks)).swapaxes(2, 3)
    return parts.reshape(n, h * blocks[0], w * blocks[1], parts.shape[-1])


def pad(array, fronts, backs, mode, row=0):
    """Negative pads cut first. `row` is the constant: one code, or one for each channel of the output."""
    cuts = zip(array.shape, fronts, backs, strict=True)
    kept = array[tuple(slice(max(-front, 0), size + min(back, 0)) for size, front, back in cuts)]
    widths = np.maximum(np.transpose([fronts, backs]), 0)
    if mode != "constant":
        return np.pad(kept, widths, mode)
    return np.where(np.pad(np.ones(kept.shape, bool), widths), np.pad(kept, widths), np.asarray(row, array.dtype))


def _quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


INTEGER_OPS = {
    "neg": lambda a: -a,
    "abs": abs,
    "sign": lambda a: (a > 0) - (a < 0),
    "not": lambda a: a == 0,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": _quotient,
    "mod": lambda a, b: a % b,
    "fmod": lambda a, b: a - b * _quotient(a, b),
    "pow": lambda a, b: pow(a, b, 2**64) if b >= 0 else a ** (b % 2) * (abs(a) == 1),
    "min": lambda a, b: min(a, b),
    "max": lambda a, b: max(a, b),
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "equal": lambda a, b: a == b,
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "select": lambda condition, a, b: a if condition else b,
}


def integer(op, operands, dtype):
    """Computed on Python's unbounded integers, then wrapped around."""
    wrapped = np.frompyfunc(lambda *numbers: int(INTEGER_OPS[op](*numbers)) % 2**64, len(operands), 1)
    return np.array(wrapped(*(operand.astype(object) for operand in operands)), np.uint64).astype(dtype)

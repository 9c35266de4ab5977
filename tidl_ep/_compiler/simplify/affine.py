"""Scales and shifts inside functions."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..graph.ir import FLOAT, Step, Tensor, constant

Term = Step | Tensor

_ROUNDING = 2e-7  # the relative error of a constant such as 1 / 6 in float32, and a little more


def numbers(term: Term) -> np.ndarray | None:
    """The term's value, if it is a finite constant."""
    array = term.constant if isinstance(term, Tensor) else None
    return array.astype(np.float64) if array is not None and np.isfinite(array).all() else None


def scalar(term: Term) -> float | None:
    array = term.constant if isinstance(term, Tensor) else None
    return float(array) if array is not None and array.ndim == 0 and not np.isnan(array) else None


@dataclass(frozen=True)
class Affine:
    """base * scale + shift, where the constants broadcast."""

    base: Term
    scale: np.ndarray = field(default_factory=lambda: np.ones(()))
    shift: np.ndarray = field(default_factory=lambda: np.zeros(()))

    @classmethod
    def of(cls, term: Term) -> "Affine":
        """Takes in all the scales and shifts that end the term."""
        outer = cls(term)
        while (inner := _last_step(outer.base)) and (joined := inner.then(outer.scale, outer.shift)):
            outer = joined
        return outer

    def then(self, scale: np.ndarray | float, shift: np.ndarray | float = 0.0) -> "Affine | None":
        """None if the combined constants would be larger than their parts, or leave the range of float32."""
        if np.ndim(scale) == np.ndim(shift) == 0 and (scale, shift) == (1, 0):
            return self
        largest = max(map(np.size, (self.scale, self.shift, scale, shift)))
        shifted = (self.shift, scale, shift) if self.shift.any() else (self.shift, shift)
        if any(
            math.prod(np.broadcast_shapes(*map(np.shape, parts))) > largest for parts in ((self.scale, scale), shifted)
        ):
            return None
        moved = self.shift * scale if self.shift.any() else self.shift
        joined = Affine(self.base, np.asarray(self.scale * scale), np.asarray(moved + shift))
        sizes = np.abs(np.append(joined.scale, joined.shift))
        return joined if ((sizes == 0) | ((sizes > 1e-30) & (sizes < 1e30))).all() else None

    @property
    def scales(self) -> bool:
        return bool(self.scale.ndim or abs(self.scale - 1) > _ROUNDING)

    @property
    def shifts(self) -> bool:
        return bool(self.shift.ndim or self.shift != 0)

    @property
    def is_uniform(self) -> bool:
        return self.scale.ndim == self.shift.ndim == 0

    def per_channel(self, channels: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The scale and the shift of each index of the last axis, if they vary along no other."""
        if any(part.size != 1 and not part.size == part.shape[-1] == channels for part in (self.scale, self.shift)):
            return None
        return np.broadcast_to(self.scale.ravel(), channels), np.broadcast_to(self.shift.ravel(), channels)

    def term(self) -> Term:
        op = "fma" if self.scales and self.shifts else "mul" if self.scales else "add"
        parts = [self.scale] * self.scales + [self.shift] * self.shifts
        return Step(op, (self.base, *(constant(part.astype(FLOAT)) for part in parts))) if parts else self.base


def _last_step(term: Term) -> Affine | None:
    if not isinstance(term, Step) or term.op not in ("neg", "add", "sub", "mul", "div", "fma"):
        return None
    one, known = np.ones(()), [numbers(argument) for argument in term.arguments]
    match term.op, *known:
        case "neg", None:
            return Affine(term.arguments[0], -one)
        case "add" | "sub", None, np.ndarray() as shift:
            return Affine(term.arguments[0], one, shift if term.op == "add" else -shift)
        case "add" | "sub", np.ndarray() as shift, None:
            return Affine(term.arguments[1], one if term.op == "add" else -one, shift)
        case ("mul", None, np.ndarray() as scale) | ("mul", np.ndarray() as scale, None):
            return Affine(term.arguments[known[0] is not None], scale)
        case "div", None, np.ndarray() as divisor if divisor.all():
            return Affine(term.arguments[0], 1 / divisor)
        case "fma", None, np.ndarray() as scale, np.ndarray() as shift:
            return Affine(term.arguments[0], scale, shift)
    return None

"""Values that were once 8-bit pixels lie on a grid of 256 levels. A format on that grid loses nothing but an offset."""

import numpy as np

from ...calibrate.statistics import Summary
from ...graph.fixed_point import NARROW, Range
from ...graph.ir import Quantization

STEPS = 255
TOLERANCE = 0.004  # of a step
NUDGE = 1 / 64  # of a step
FEWEST_LEVELS = 32


def pixel_range(summary: Summary) -> Range | None:
    """From black to white, if every channel has shown both, and nothing but whole steps between them."""
    low, high = summary.low, summary.high
    if not len(summary.specimens) or not summary.finite or not np.all((low <= 0) & (high > 0)):
        return None
    step = (high - low) / STEPS
    levels = (summary.specimens - low) / step
    codes = np.rint(levels).astype(int)
    # A few levels, or every third, may as well be counts that calibration has not seen the end of.
    is_rich = len(np.unique(codes)) >= FEWEST_LEVELS and np.all(np.gcd.reduce(codes) == 1)
    if not is_rich or np.abs(levels - codes).max() > TOLERANCE:
        return None
    nudge = NUDGE * step.min() * _has_ties(summary, step)
    return Range(low + nudge, high + nudge)


def lies_on_grid(summary: Summary, form: Quantization) -> bool:
    span = pixel_range(summary) if form.dtype == NARROW else None
    return span is not None and np.allclose(form.scales * STEPS, span.high - span.low, rtol=TOLERANCE / STEPS, atol=0)


def nudge_for(summary: Summary, form: Quantization) -> float:
    """What to add before rounding. A mean of 127.5 puts every pixel halfway between two codes, and they must all go
    the same way."""
    return NUDGE * float(form.scales.min()) if lies_on_grid(summary, form) and _has_ties(summary, form.scales) else 0.0


def _has_ties(summary: Summary, step: np.ndarray) -> bool:
    return bool(np.any(np.abs(summary.low / step % 1 - 0.5) <= TOLERANCE))

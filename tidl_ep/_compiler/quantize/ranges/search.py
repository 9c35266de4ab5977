"""Chooses each tensor's range: one for all channels, one for each, or anything between.

A candidate gives every channel what it reached, at least a floor, and a margin on top. Floors are equal in their effect
on the readers, so a quiet channel gets room that costs little. Candidates are judged by leaving out one frame at a
time: the frame that set a channel's record is the one that would have been clipped.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from ...calibrate.statistics import Peaks, Summary, clipped_energy
from ...graph.fixed_point import Range
from ...graph.ir import Layer, Step, Tensor

FLOORS = (0.25, 0.5, 1.0, 2.0, 4.0, np.inf)  # times the typical reach; the last gives one range to the tensor
MARGINS = (1.0, 1.1, 1.25, 1.5, 2.0, 3.0)
SATURATION = 0.99999
CLIPPING_WEIGHT = 8.0  # clipping hits the strongest features, and in one direction
ONE_FRAME_DOUBT = 0.6  # with nothing to leave out, other frames are taken to reach this share of the record
ONE_FRAME_FLOOR = 2.0  # the lowest floor; it falls with the number of frames
WIDE_FLOOR = 4.0
WIDE_HEADROOM = 4.0

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)


class Choice(NamedTuple):
    span: Range
    risk: float = 1.0  # the whole error on unseen frames, relative to that of rounding


def function_bounds(layer: Layer) -> Bounds:
    """The interval that the last step of the layer's function cannot leave, stretched to include zero."""
    last = layer.function
    if last is None:
        return UNBOUNDED
    if last.op == "clamp":
        low, high = (_constant(item) for item in last.arguments[1:])
        return (
            -np.inf if low is None or high is None else min(float(low.min()), float(high.min()), 0.0),
            np.inf if high is None or low is None else max(float(high.max()), float(low.max()), 0.0),
        )
    return {"sigmoid": (0.0, 1.0), "tanh": (-1.0, 1.0)}.get(last.op, UNBOUNDED)


def saturated_bounds(summary: Summary, bounds: Bounds) -> Bounds:
    """Tighten the bounds to an extreme that several frames reach alike, such as white or the dip of a SiLU."""
    below, above = (
        peaks.first.max() if peaks.second.max() >= SATURATION * peaks.first.max() > 0 else np.inf
        for peaks in (summary.below, summary.above)
    )
    return max(bounds[0], -below), min(bounds[1], above)


def plain_range(summary: Summary, per_channel: bool = False) -> Range:
    below, above = summary.below.first, summary.above.first
    return Range(-below, above) if per_channel else Range(-below.max(keepdims=True), above.max(keepdims=True))


def wide_range(summary: Summary, importance: np.ndarray, bounds: Bounds, per_channel: bool) -> Range:
    """Sixteen bits have precision to spare, so they buy safety from clipping."""
    reach = np.maximum(summary.below.first, summary.above.first)
    floor = _floor(reach, importance, WIDE_FLOOR if per_channel else np.inf)
    reach = WIDE_HEADROOM * np.clip(floor, reach, reach.max())
    return Range(np.maximum(-reach, bounds[0]), np.minimum(reach, bounds[1]))


def search_range(summary: Summary, importance: np.ndarray, bounds: Bounds, per_channel: bool) -> Choice:
    """The 8-bit range with the least weighted error on frames that did not set it."""
    sides = [(summary.below, -bounds[0]), (summary.above, bounds[1])]
    held_out = [_held_out(peaks, summary.frames) for peaks, _ in sides]
    noise_weights = importance * summary.active * summary.rows / (12 * 255**2)
    best, least = Choice(plain_range(summary)), np.inf
    floors = (
        [level for level in FLOORS if level >= ONE_FRAME_FLOOR / max(summary.frames, 1)] if per_channel else [np.inf]
    )
    for level, margin in product(floors, MARGINS):
        reaches, clipping = [], 0.0
        for (peaks, limit), (second, whole) in zip(sides, held_out, strict=True):
            floor = _floor(peaks.first, importance, level)
            reaches.append(np.minimum(margin * np.clip(floor, peaks.first, peaks.first.max()), limit))
            clipping += importance @ clipped_energy(peaks.first, peaks.energy, margin * np.clip(floor, second, whole))
        rounding = noise_weights @ (reaches[0] + reaches[1]) ** 2
        if (error := rounding + CLIPPING_WEIGHT * clipping) < least:
            best, least = Choice(Range(-reaches[0], reaches[1]), 1 + clipping / rounding if rounding else 1.0), error
    return best


def stretched(span: Range, factor: float, bounds: Bounds) -> Range:
    return Range(np.maximum(span.low * factor, bounds[0]), np.minimum(span.high * factor, bounds[1]))


def _constant(item: Step | Tensor) -> np.ndarray | None:
    return item.constant if isinstance(item, Tensor) and item.constant is not None and item.constant.size else None


def _floor(reach: np.ndarray, importance: np.ndarray, level: float) -> np.ndarray:
    typical = np.mean(importance * reach**2)
    if level == np.inf or not typical:
        return np.full(len(reach), np.inf)
    return level * np.sqrt(np.divide(typical, importance, out=np.full(len(reach), np.inf), where=importance > 0))


def _held_out(peaks: Peaks, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's reach, and the whole tensor's, without the frame in which the channel set its record."""
    if frames == 1:
        return ONE_FRAME_DOUBT * peaks.first, np.full(len(peaks.first), ONE_FRAME_DOUBT * peaks.first.max())
    in_record_frame = peaks.frame == peaks.frame[peaks.first.argmax()]
    without = np.where(in_record_frame, peaks.second, peaks.first).max()
    return peaks.second, np.where(in_record_frame, without, peaks.first.max())

"""Offers formats that cut off a tensor's largest values.

The compiler never does, since it has a range for each channel. With one scale that cannot be folded, a loud channel
that matters little may leave no codes for a quiet one that matters much.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ..._sampling import evenly_spaced
from ..graph.fixed_point import NARROW, Range, format_for
from ..graph.ir import FLOAT, Quantization, Tensor
from ..progress import Progress
from ..read.source import Value
from .channels import Channels
from .formats import Formats, format_within, is_symmetric
from .placement import Placement
from .profiles import Profile
from .study import Study

CLIPPING_WEIGHTS = (16.0, 2.0)  # what an error of clipping counts beside one of rounding, for each offer
SHARES = 2.0 ** -(np.arange(21) / 4)  # of the range on either side of zero
MOST_FRAMES = 12
CODES = 256


def clipped_formats(
    study: Study,
    placement: Placement,
    channels: Channels,
    units: np.ndarray,
    formats: Formats,
    profile: Profile,
    progress: Progress,
) -> Iterator[Formats]:
    """Results are left whole: their largest values are the ones that are looked for."""
    inner = {value for node in placement.body for value in node.reads if value.producer and not value.is_output}
    whole = {leader for value, leader in placement.pairs.items() if value not in inner}
    values = [value for value in placement.rounded if placement.pairs[value] not in whole]
    counts = _count_codes(
        study, {value: (formats[value], units[channels.classes_of(value)]) for value in values}, progress
    )
    histograms: dict[Value, np.ndarray] = defaultdict(lambda: np.zeros(CODES))
    for value, histogram in counts.items():
        histograms[placement.pairs[value]] += histogram
    symmetric = is_symmetric(placement, profile)
    for weight in CLIPPING_WEIGHTS:
        best = {
            leader: _best(histogram, formats[leader], weight, profile, symmetric[leader])
            for leader, histogram in histograms.items()
        }
        yield {value: best.get(leader, formats[value]) for value, leader in placement.pairs.items()}


def _count_codes(
    study: Study, steps: dict[Value, tuple[Quantization, np.ndarray]], progress: Progress
) -> dict[Value, np.ndarray]:
    """How often each code occurs, from the lowest up, with each channel counted by its importance."""
    watched = {study.holders[value].tensor: value for value in steps}
    counts = {value: np.zeros(CODES) for value in steps}

    def observe(tensor: Tensor, array: np.ndarray) -> None:
        if (value := watched.get(tensor)) and array.size:
            form, units = steps[value]
            codes = array.reshape(-1, len(units)) / (form.scales * units).astype(FLOAT)
            codes += FLOAT.type(_zero_index(form) + 0.5)
            places = np.clip(codes, 0, CODES - 1, out=codes).astype(np.intp)
            places += np.arange(len(units)) * CODES
            by_channel = np.bincount(places.ravel(), minlength=len(units) * CODES).reshape(-1, CODES)
            counts[value] += (study.importance[tensor] * units**2) @ by_channel / len(codes)

    for _, survey in study.parts:
        frames = evenly_spaced(survey.excerpts, MOST_FRAMES)
        for done, frame in enumerate(frames):
            progress("Weighing clipping", done, len(frames))
            survey.executable.run(frame, observe=observe)
    return counts


def _zero_index(form: Quantization) -> int:
    return int(form.zero_points[0]) - np.iinfo(form.dtype).min


def _best(histogram: np.ndarray, form: Quantization, weight: float, profile: Profile, symmetric: bool) -> Quantization:
    zero = _zero_index(form)
    reals = (np.arange(CODES) - zero) * float(form.scales[0])
    lows, highs = (grid.ravel() for grid in np.meshgrid(reals[0] * SHARES, reals[-1] * SHARES))
    offers = format_for(Range(lows, highs), NARROW, symmetric, profile.power_of_two)
    scales = offers.scales.astype(np.float64)
    starts = (-offers.zero_points * scales)[:, None]
    excess = reals - np.clip(reals, starts, starts + (CODES - 1) * scales[:, None])
    rounded = histogram.sum() - (histogram[0] if zero == 0 else 0)  # the zeros of a ReLU are exact
    choice = int(np.argmin(rounded * scales**2 / 12 + weight * excess**2 @ histogram))
    return format_within(profile, np.array([lows[choice], highs[choice]]), symmetric) if choice else form

"""Narrows the formats that gain by cutting off their tensors' largest values, and widens those that hardly matter.

The compiler never cuts, since it has a range for each channel. With one scale that cannot be folded, a loud channel
that matters little may leave no codes for a quiet one that matters much.
"""

from dataclasses import replace

import numpy as np

from ..._sampling import evenly_spaced
from ..graph.fixed_point import NARROW, Range, format_for, same_format
from ..graph.ir import FLOAT, Quantization, Tensor
from ..progress import Progress
from ..quantize.precision.headroom import stretches
from ..quantize.precision.sensitivity import Sensitivity
from ..read.source import Value
from .channels import Channels
from .formats import Formats, format_within, is_symmetric
from .placement import Placement
from .profiles import Profile
from .study import Study
from .trials import Trial, Trials

CLIPPING_WEIGHTS = (1024, 64, 8, 1, 1 / 8, 1 / 64)  # what an error of clipping counts beside one of rounding
SHARES = 2.0 ** -(np.arange(21) / 4)  # of the range on either side of zero
MOST_FRAMES = 12
SCREENING_FRAMES = 2
MOST_TRIED = 24  # formats, the noisiest first
CLIPPING_TOLL = 5e-5  # the noise that each narrower one must remove, since other frames may lose as much to it
CODES = 256


def clipped_formats(
    study: Study,
    placement: Placement,
    channels: Channels,
    trials: Trials,
    units: np.ndarray,
    formats: Formats,
    profile: Profile,
    progress: Progress,
) -> Formats:
    """Results are left whole: their largest values are the ones that are looked for."""
    inner = {value for node in placement.body for value in node.reads if value.producer and not value.is_output}
    whole = {leader for value, leader in placement.pairs.items() if value not in inner}
    members = placement.members

    def trial(leader: Value, form: Quantization) -> Trial:
        return trials.unfolded(dict.fromkeys(members[leader], form), units)

    leaders = [leader for leader in members if leader not in whole]
    noises = trials.noises([trial(leader, formats[leader]) for leader in leaders], SCREENING_FRAMES)
    noisy = [leaders[i] for i in np.argsort(-noises, kind="stable")[:MOST_TRIED] if noises[i] > CLIPPING_TOLL]
    steps = {
        value: (formats[value], units[channels.classes_of(value)]) for leader in noisy for value in members[leader]
    }
    counts, symmetric = _count_codes(study, steps, progress), is_symmetric(placement, profile)
    offers = {
        leader: _narrower(
            np.sum([counts[v] for v in members[leader]], axis=0), formats[leader], profile, symmetric[leader]
        )
        for leader in noisy
    }
    tried = iter(trials.noises([trial(leader, form) for leader in noisy for form in offers[leader]], MOST_FRAMES))
    best = {
        leader: forms[np.argmin([next(tried) + CLIPPING_TOLL * rank for rank in range(len(forms))])]
        for leader, forms in offers.items()
    }
    sensitivities = {leader: Sensitivity(noise, 1.0) for leader, noise in zip(leaders, noises, strict=True)}
    for leader, factor in stretches(sensitivities, min(noises.sum(), CLIPPING_TOLL) + CLIPPING_TOLL).items():
        best.setdefault(leader, _wider(formats[leader], factor, profile))
    return {value: best.get(leader, formats[value]) for value, leader in placement.pairs.items()}


def _wider(form: Quantization, factor: float, profile: Profile) -> Quantization:
    return replace(form, scales=form.scales * FLOAT.type(int(factor) if profile.power_of_two else factor))


def _narrower(histogram: np.ndarray, form: Quantization, profile: Profile, symmetric: bool) -> list[Quantization]:
    """The format itself, and ever bolder ones."""
    forms = [form]
    for weight in CLIPPING_WEIGHTS:
        if not same_format(offer := _best(histogram, form, weight, profile, symmetric), forms[-1]):
            forms.append(offer)
    return forms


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

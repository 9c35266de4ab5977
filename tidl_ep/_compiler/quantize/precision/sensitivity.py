"""Measures how much each group's rounding disturbs the outputs: round that group alone, and run the rest in float."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ...._sampling import evenly_spaced
from ...calibrate.probing import Prober, energy_of
from ...calibrate.survey import Survey
from ...cpus import DEFAULT_CPU
from ...graph.ir import Quantization, Tensor
from ...graph.running import Values
from ...parallel import in_parallel
from ...progress import Progress
from ..formats.sharing import FormatGroup
from .costs import Costs

CYCLE_BUDGET = 3e10  # more frames are probed while the cost model keeps the work below this
MOST_FRAMES = 8
# A dark or blank frame is nearly even, so its rounding errors are the same at every pixel, and harm like a bias.
MOST_SCENES = 2
SCENE_SHARE = 0.1  # of the estimate, for each
MOST_SCENE_NOISE = 0.6  # times that of the real frames; a network may well be chaotic on a scene that it never met
MOST_PROBES = 192  # past this, neighbouring groups are probed together
OFF_GRID = np.float32(0.97)  # rounds even values that lie on the real grid, such as pixels


class Sensitivity(NamedTuple):
    noise: float  # at the outputs, relative to their energy, from an error as large as the group's rounding
    inexact: float  # the share of that error which rounding really makes


def measure_sensitivity(
    survey: Survey, groups: list[FormatGroup], formats: Mapping[Tensor, Quantization], progress: Progress
) -> dict[FormatGroup, Sensitivity]:
    graph, statistics = survey.graph, survey.statistics
    if not groups:
        return {}
    size = -(-len(groups) // MOST_PROBES)
    bundles = [groups[start : start + size] for start in range(0, len(groups), size)]
    frame_cycles = (
        len(bundles) * sum(map(Costs([DEFAULT_CPU], survey.shapes).probing, graph.layers)) * survey.excerpt_share / 2
    )
    count = int(np.clip(CYCLE_BUDGET / (frame_cycles + 1), 1, MOST_FRAMES))
    scenes = survey.scenes[: min(MOST_SCENES, count // 4)]
    frames = evenly_spaced(survey.excerpts, count - len(scenes)) + scenes
    roundings = [{tensor: mask for group in bundle for tensor, mask in group.rounded.items()} for bundle in bundles]
    prober = Prober(graph, statistics)
    probes = np.zeros((len(frames), len(bundles), 3))
    for number, frame in enumerate(frames):
        measure = partial(_probe, prober, formats, prober.clean(frame))
        for index, probe in enumerate(in_parallel(measure, roundings, survey.live_bytes)):
            progress("Measuring sensitivity", number * len(bundles) + index, len(frames) * len(bundles))
            probes[number, index] = probe
        del measure  # it holds every tensor of the frame
    totals = _blend(probes, len(scenes))
    return {
        group: Sensitivity(noise / len(bundle), min(real / injected, 1.0) if injected else 1.0)
        for bundle, (noise, real, injected) in zip(bundles, totals, strict=True)
        for group in bundle
    }


def _blend(probes: np.ndarray, scene_count: int) -> np.ndarray:
    ordinary, scenes = np.split(probes, [len(probes) - scene_count])
    totals = ordinary.mean(axis=0) * (1 - SCENE_SHARE * scene_count)
    most = MOST_SCENE_NOISE * totals[:, 0].sum()
    for scene in scenes:
        noise = SCENE_SHARE * scene[:, 0].sum()
        totals = totals + SCENE_SHARE * scene * (most / noise if noise > most > 0 else 1)
    return totals


def _probe(
    prober: Prober, formats: Mapping[Tensor, Quantization], clean: Values, rounded: Mapping[Tensor, np.ndarray]
) -> tuple[float, float, float]:
    """The noise at the outputs, and the energies of the real and the injected rounding errors."""
    injected: list[float] = []

    def disturb(tensor: Tensor, values: np.ndarray) -> np.ndarray:
        error = _rounding_error(values, formats[tensor].scales * OFF_GRID, rounded[tensor])
        injected.append(energy_of(error))
        return np.add(values, error, out=error)

    noise = prober.noise(clean, {tensor: partial(disturb, tensor) for tensor in rounded})
    real = (_centred(_rounding_error(clean[tensor], formats[tensor].scales, mask)) for tensor, mask in rounded.items())
    return noise, sum(map(energy_of, real)), sum(injected)


def _rounding_error(values: np.ndarray, scales: np.ndarray, channels: np.ndarray) -> np.ndarray:
    errors = np.asarray(values / scales)
    np.multiply(np.rint(errors, out=errors), scales, out=errors)
    errors -= values
    return errors if channels.all() else errors * channels


def _centred(errors: np.ndarray) -> np.ndarray:
    """Without each channel's mean, which the next bias absorbs."""
    rows = errors.reshape(-1, errors.shape[-1] if errors.size and errors.ndim else 1)
    return rows - np.ones(len(rows), np.float32) @ rows / max(len(rows), 1)

"""Measures how much each group's rounding disturbs the outputs: round that group alone, and run the rest in float."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ...._sampling import evenly_spaced
from ...calibrate.statistics import Statistics
from ...calibrate.survey import Survey
from ...cpus import DEFAULT_CPU
from ...graph.ir import FLOAT, Graph, Layer, Quantization, Tensor
from ...graph.queries import expiring, moved_inputs, moves_data, picked, reals, variables
from ...graph.running import LayerRunner, Values, feed
from ...graph.schema import Trait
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


def output_parts(graph: Graph) -> list[Tensor]:
    """The real tensors that are rearranged or joined into the outputs, or that integer outputs are picked from."""
    parts = set(graph.outputs)
    for layer in reversed(graph.layers):
        parts.update(variables(layer) if layer.has(Trait.FINDS_ROWS) else ())
        parts.difference_update(layer.outputs if layer.kind == "detect" else ())  # it has stand-ins
        if parts.intersection(layer.outputs) and (moves_data(layer) or not reals(layer.outputs)):
            parts.difference_update(layer.outputs)
            parts.update(moved_inputs(layer) or variables(layer))
    return [tensor for layer in graph.layers for tensor in reals(layer.outputs) if tensor in parts]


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
    prober = _Prober(graph, formats, statistics)
    probes = np.zeros((len(frames), len(bundles), 3))
    for number, frame in enumerate(frames):
        clean = feed(graph, frame)
        for runner in prober.runners:
            clean |= runner(clean)
        for index, probe in enumerate(in_parallel(partial(prober.probe, clean), roundings, survey.live_bytes)):
            progress("Measuring sensitivity", number * len(bundles) + index, len(frames) * len(bundles))
            probes[number, index] = probe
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


class _Prober:
    def __init__(self, graph: Graph, formats: Mapping[Tensor, Quantization], statistics: Statistics) -> None:
        self.runners = [LayerRunner(layer) for layer in graph.layers]
        self._formats = formats
        # A probe keeps the rows that were picked, or a near tie would count for more than any noise.
        self._frozen = {tensor for tensor in picked(graph) if tensor.dtype != FLOAT}
        self._expired: dict[Layer, list[Tensor]] = expiring(graph)
        # A part's scale comes from all frames: in any one of them, its scores may all be near zero.
        energies = {part: statistics[part].mean_square.mean() for part in output_parts(graph)}
        self._energies = {part: energy for part, energy in energies.items() if energy and statistics[part].finite}

    def probe(self, clean: Values, rounded: Mapping[Tensor, np.ndarray]) -> tuple[float, float, float]:
        """The noise at the outputs, and the energies of the real and the injected rounding errors."""
        values, changed = dict(clean), set[Tensor]()
        noise = real = injected = 0.0
        for runner in self.runners:
            if changed.intersection(runner.inputs) and (moving := set(runner.layer.outputs) - self._frozen):
                values |= {tensor: array for tensor, array in runner(values).items() if tensor in moving}
                changed.update(moving)
            for tensor in runner.layer.outputs:
                if tensor in rounded:
                    scales = self._formats[tensor].scales
                    error = _rounding_error(values[tensor], scales * OFF_GRID, rounded[tensor])
                    real += _energy(_centred(_rounding_error(clean[tensor], scales, rounded[tensor])))
                    injected += _energy(error)
                    values[tensor] = np.add(values[tensor], error, out=error)
                    changed.add(tensor)
                if tensor in changed and tensor in self._energies and values[tensor].shape == clean[tensor].shape:
                    error = values[tensor] - clean[tensor]
                    noise += _energy(error) / max(error.size, 1) / self._energies[tensor] / len(self._energies)
            for tensor in self._expired[runner.layer]:
                del values[tensor]
        return (noise if np.isfinite(noise) else 1.0), real, injected


def _rounding_error(values: np.ndarray, scales: np.ndarray, channels: np.ndarray) -> np.ndarray:
    errors = np.asarray(values / scales)
    np.multiply(np.rint(errors, out=errors), scales, out=errors)
    errors -= values
    return errors if channels.all() else errors * channels


def _centred(errors: np.ndarray) -> np.ndarray:
    """Without each channel's mean, which the next bias absorbs."""
    rows = errors.reshape(-1, errors.shape[-1] if errors.size and errors.ndim else 1)
    return rows - np.ones(len(rows), np.float32) @ rows / max(len(rows), 1)


def _energy(values: np.ndarray) -> float:
    return float(np.vdot(values, values))

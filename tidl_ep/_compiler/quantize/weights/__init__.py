"""Builds the fixed-point graph layer by layer, while the frames run through the float one.

Each convolution is fitted to its own rounding errors: those of its weights and of its input. Making up for earlier
layers too compounds in deep networks. Their ReLUs turn noise into a mean, which the next weights damp unless a bias
restores it.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...._sampling import evenly_spaced
from ...calibrate.survey import Survey
from ...graph.editing import add_before_rounding, copy_graph, drop_idle_conversions
from ...graph.fixed_point import codes_of
from ...graph.ir import Graph, Layer, Quantization, Tensor
from ...graph.queries import expiring
from ...graph.running import LayerRunner, Values, feed
from ...graph.windows import Windows, window_scales
from ...parallel import in_parallel
from ...progress import Progress
from ..formats.schemes import Scheme
from ..precision import Plan
from ..settings import Settings
from .layer import Samples, adopt_prescribed_weights, compensates, fit_weights, fitting_bytes, keeps_prescribed_weights

MOST_FRAMES = 32
MEMORY_BUDGET = 2**29  # bytes of live tensors, of all frames
WINDOWS_PER_INPUT = 8
FEWEST_WINDOWS = 2048
MOST_WINDOWS = 6144
MOST_VALUES = 2**24  # in all windows of a layer


class Fitter:
    """Layers are fitted independently, so each is kept for any later plan that asks the same of it."""

    def __init__(self, survey: Survey, settings: Settings, progress: Progress) -> None:
        self._graph, self._settings, self._progress = survey.graph, settings, progress
        most = int(np.clip(MEMORY_BUDGET / survey.live_bytes, 1, MOST_FRAMES))
        scenes = evenly_spaced(survey.scenes, most // 4)
        self._frames = evenly_spaced(survey.excerpts, most - len(scenes)) + scenes
        self._fitted: dict[tuple[Layer, np.dtype, Scheme], dict[str, Any]] = {}

    def fit(self, plan: Plan) -> Graph:
        graph, formats = self._graph, plan.formats
        keys = {layer: (layer, formats[layer.inputs[0]].dtype, scheme) for layer, scheme in plan.schemes.items()}
        self._fit_layers({layer: key for layer, key in keys.items() if key not in self._fitted}, plan)
        result = copy_graph(graph)
        copies = dict(zip(graph.tensors(), result.tensors(), strict=True))
        for tensor, copy in copies.items():
            copy.quantization = formats.get(tensor)
        for layer, twin in zip(graph.layers, result.layers, strict=True):
            twin.attributes |= self._fitted[keys[layer]] if layer in keys else {}
            twin.kind = "integer_attention" if layer in plan.integer_attention else twin.kind
        drop_idle_conversions(result)
        add_before_rounding(result, {copies[tensor]: nudge for tensor, nudge in plan.nudges.items()})
        return result

    def _fit_layers(self, keys: Mapping[Layer, tuple[Layer, np.dtype, Scheme]], plan: Plan) -> None:
        def fit(job: tuple[Layer, Samples | None]) -> tuple[Layer, dict[str, Any]]:
            layer, samples = job
            twin, form = replace(layer, attributes=dict(layer.attributes)), plan.formats[layer.inputs[0]]
            if keeps_prescribed_weights(layer, form):
                adopt_prescribed_weights(twin, form)
            else:
                fit_weights(twin, form, plan.schemes[layer], samples, self._settings)
            return layer, twin.attributes

        bytes_each = max(map(fitting_bytes, keys), default=1)
        for layer, attributes in in_parallel(fit, self._sampled(keys, plan), bytes_each):
            self._fitted[keys[layer]] = attributes

    def _sampled(self, layers: Collection[Layer], plan: Plan) -> Iterator[tuple[Layer, Samples | None]]:
        graph, settings = self._graph, self._settings
        needs_samples = settings.compensate_rounding or settings.correct_bias
        waiting = {x for x in layers if needs_samples and not keeps_prescribed_weights(x, plan.formats[x.inputs[0]])}
        floats, expired = [feed(graph, frame) for frame in self._frames], expiring(graph)
        for index, layer in enumerate(graph.layers):
            self._progress("Fitting weights", index, len(graph.layers))
            if layer in waiting:
                waiting.remove(layer)
                form, nudge = plan.formats[layer.inputs[0]], plan.nudges.get(layer.inputs[0], 0.0)
                yield layer, _sample(layer, form, nudge, floats, compensates(plan.schemes[layer], settings))
            elif layer in layers:
                yield layer, None
            if waiting:
                _advance(layer, floats, expired[layer])


def _advance(layer: Layer, frames: list[Values], expired: list[Tensor]) -> None:
    for values, results in zip(frames, in_parallel(LayerRunner(layer), frames), strict=True):
        values |= results
        for tensor in expired:
            del values[tensor]


def _sample(layer: Layer, form: Quantization, nudge: float, floats: list[Values], with_windows: bool) -> Samples | None:
    weights, units = layer.attributes["weights"], window_scales(layer, form)
    wanted = min(max(WINDOWS_PER_INPUT * weights[0].size, FEWEST_WINDOWS), MOST_WINDOWS, MOST_VALUES // units.size + 1)
    count = -(-wanted // len(floats)) if with_windows else 0

    def of_frame(number: int) -> Samples | None:
        exact = floats[number][layer.inputs[0]]
        if not exact.size:
            return None
        rounded = codes_of(exact + nudge if nudge else exact, form)
        windows = Windows(layer, exact.shape, count, np.random.default_rng(number))
        means = windows.mean(rounded, form.zero_points), windows.mean(exact) / units
        is_usable = windows.positions and np.isfinite(means[1]).all()
        return Samples(windows.sample(rounded, form.zero_points), *means, windows.positions) if is_usable else None

    parts = list(filter(None, map(of_frame, range(len(floats)))))
    if not parts:
        return None
    sampled, means, float_means, positions = zip(*parts, strict=True)
    return Samples(np.concatenate(sampled, 1), np.concatenate(means, 1), np.concatenate(float_means, 1), sum(positions))

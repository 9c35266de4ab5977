"""Builds the fixed-point graph layer by layer, while the frames run through the float one.

Each convolution is fitted to its own rounding errors: those of its weights and of its input. Making up for earlier
layers too compounds in deep networks. Their ReLUs turn noise into a mean, which the next weights damp unless a bias
restores it.
"""

from collections.abc import Mapping

import numpy as np

from ..ir import FLOAT, Graph, Layer, Quantization, Tensor
from .editing import copy_graph
from .formats import codes_of
from .running import Frame, LayerRunner, Values, expiring, feed, spread
from .schemes import Scheme
from .settings import Progress, Settings
from .statistics import Statistics
from .weights import Samples, adopt_pinned_weights, compensates, fit_weights, keeps_pinned_weights
from .windows import Windows

MOST_FRAMES = 32
MEMORY_BUDGET = 2**30  # bytes of live tensors, of all frames
WINDOWS_PER_INPUT = 8
FEWEST_WINDOWS = 2048
MOST_WINDOWS = 6144
MOST_VALUES = 2**24  # in all windows of a layer


def fit_graph(
    graph: Graph,
    frames: list[Frame],
    formats: Mapping[Tensor, Quantization],
    schemes: Mapping[Layer, Scheme],
    statistics: Statistics,
    settings: Settings,
    progress: Progress,
) -> Graph:
    result = copy_graph(graph)
    for tensor, copy in zip(graph.tensors(), result.tensors(), strict=True):
        copy.quantization = formats.get(tensor)
    fitted = {layer for layer in schemes if not keeps_pinned_weights(layer, formats[layer.inputs[0]])}
    unfitted = len(fitted) if settings.compensate_rounding or settings.correct_bias else 0
    frames = spread(frames, int(np.clip(MEMORY_BUDGET / _live_bytes(graph, statistics), 1, MOST_FRAMES)))
    floats, expired = [feed(graph, frame) for frame in frames], expiring(graph)
    for index, (layer, twin) in enumerate(zip(graph.layers, result.layers, strict=True)):
        progress("Fitting weights", index, len(graph.layers))
        if layer in fitted:
            form, with_windows = formats[layer.inputs[0]], compensates(schemes[layer], settings)
            samples = _sample(layer, form, floats, with_windows) if unfitted > 0 else None
            fit_weights(twin, form, schemes[layer], samples, settings)
            unfitted -= 1
        elif layer in schemes:
            adopt_pinned_weights(twin, formats[layer.inputs[0]])
        if unfitted > 0:
            _advance(layer, floats, expired[layer])
    return result


def _live_bytes(graph: Graph, statistics: Statistics) -> int:
    live = peak = 1
    for layer, expired in expiring(graph).items():
        live += sum(statistics[tensor].size for tensor in layer.outputs if tensor in statistics)
        peak = max(peak, live)
        live -= sum(statistics[t].size for t in expired if t in statistics and t not in graph.inputs)
    return FLOAT.itemsize * peak


def _advance(layer: Layer, frames: list[Values], expired: list[Tensor]) -> None:
    runner = LayerRunner(layer)
    for values in frames:
        values |= runner(values)
        for tensor in expired:
            del values[tensor]


def _sample(layer: Layer, form: Quantization, floats: list[Values], with_windows: bool) -> Samples | None:
    weights, groups = layer.attributes["weights"], layer.attributes["groups"]
    scales = np.broadcast_to(form.scales, groups * weights.shape[3]).reshape(groups, 1, -1)
    steps = np.tile(scales, weights.shape[1] * weights.shape[2])
    wanted = min(max(WINDOWS_PER_INPUT * weights[0].size, FEWEST_WINDOWS), MOST_WINDOWS, MOST_VALUES // steps.size + 1)
    count = -(-wanted // len(floats)) if with_windows else 0
    random = np.random.default_rng(0)
    parts, positions = [], 0
    for exact in (values[layer.inputs[0]] for values in floats):
        if not exact.size:
            continue
        rounded = codes_of(exact, form)
        windows = Windows(layer, exact.shape, count, random)
        means = windows.mean(rounded, form.zero_points), windows.mean(exact) / steps
        if windows.positions and np.isfinite(means[1]).all():
            parts.append((windows.sample(rounded, form.zero_points), *means))
            positions += windows.positions
    if not parts:
        return None
    sampled, fixed_means, float_means = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    return Samples(sampled, fixed_means, float_means, positions)

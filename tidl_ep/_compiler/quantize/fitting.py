"""Builds the fixed-point graph layer by layer, running it beside the float one.

Each convolution is fitted to the input that it will really get, and its bias also corrects the mean error of all
layers before it. Its weights do not: regressing them on those errors compounds in deep residual networks.
"""

from collections.abc import Mapping

import numpy as np

from ..ir import Graph, Layer, Quantization, Tensor
from .editing import copy_graph
from .running import Frame, LayerRunner, Values, expiring, feed, spread
from .schemes import Scheme
from .settings import Progress, Settings
from .statistics import Statistics
from .weights import Samples, adopt_pinned_weights, compensates, fit_weights, keeps_pinned_weights
from .windows import Windows

MOST_FRAMES = 32
MEMORY_BUDGET = 2**30  # bytes of live tensors, in both networks, of all frames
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
    floats, codes = [feed(graph, frame) for frame in frames], [feed(result, frame) for frame in frames]
    expired = expiring(graph) | expiring(result)
    for index, (layer, twin) in enumerate(zip(graph.layers, result.layers, strict=True)):
        progress("Fitting weights", index, len(graph.layers))
        if layer in fitted:
            form, with_windows = formats[layer.inputs[0]], compensates(schemes[layer], settings)
            samples = _sample(layer, twin, form, floats, codes, with_windows) if unfitted > 0 else None
            fit_weights(twin, form, schemes[layer], samples, settings)
            unfitted -= 1
        elif layer in schemes:
            adopt_pinned_weights(twin, formats[layer.inputs[0]])
        if unfitted > 0:
            _advance(layer, floats, expired[layer])
            _advance(twin, codes, expired[twin])
    return result


def _live_bytes(graph: Graph, statistics: Statistics) -> int:
    live = peak = 1
    for layer, expired in expiring(graph).items():
        live += sum(statistics[tensor].size for tensor in layer.outputs if tensor in statistics)
        peak = max(peak, live)
        live -= sum(statistics[t].size for t in expired if t in statistics and t not in graph.inputs)
    return 6 * peak  # a float and a code of up to 16 bits


def _advance(layer: Layer, frames: list[Values], expired: list[Tensor]) -> None:
    runner = LayerRunner(layer)
    for values in frames:
        values |= runner(values)
        for tensor in expired:
            del values[tensor]


def _sample(
    layer: Layer, twin: Layer, form: Quantization, floats: list[Values], codes: list[Values], with_windows: bool
) -> Samples | None:
    weights, groups = layer.attributes["weights"], layer.attributes["groups"]
    scales = np.broadcast_to(form.scales, groups * weights.shape[3]).reshape(groups, 1, -1)
    steps = np.tile(scales, weights.shape[1] * weights.shape[2])
    wanted = min(max(WINDOWS_PER_INPUT * weights[0].size, FEWEST_WINDOWS), MOST_WINDOWS, MOST_VALUES // steps.size + 1)
    count = -(-wanted // len(floats)) if with_windows else 0
    random = np.random.default_rng(0)
    parts, positions = [], 0
    for float_values, fixed_values in zip(floats, codes, strict=True):
        exact, rounded = float_values[layer.inputs[0]], fixed_values[twin.inputs[0]]
        if not exact.size or exact.shape != rounded.shape:
            continue
        windows = Windows(layer, exact.shape, count, random)
        means = windows.mean(rounded, form.zero_points), windows.mean(exact) / steps
        if windows.positions and np.isfinite(means[1]).all():
            parts.append((windows.sample(rounded, form.zero_points), *means))
            positions += windows.positions
    if not parts:
        return None
    sampled, fixed_means, float_means = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    return Samples(sampled, fixed_means, float_means, positions)

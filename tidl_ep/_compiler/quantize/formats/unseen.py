"""Finds the tensors whose range calibration cannot have seen, and gives them room.

Such a tensor stays in float, and so does all that is computed from such tensors alone. Where it joins known values,
the result has a range that may be too small, and gets 16 bits until something normalises it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...._engine import Error
from ...calibrate.statistics import Statistics, Summary
from ...calibrate.survey import Survey
from ...graph.editing import keep_in_float
from ...graph.engine import Executable
from ...graph.ir import FLOAT, Graph, Layer, Tensor
from ...graph.queries import moves_data, reals, variables
from ...graph.running import Frame
from ...graph.schema import Trait
from .storage import is_tiny

FEWEST_REPEATS = 3  # frames with the same values, before an input counts as constant
NOTABLE_CHANNELS = 1 / 16  # of an input
FEWEST_ROWS = 16  # before a channel counts as constant
GROWTH = 1.35  # when the open sizes double; the square root of a sum grows by 1.41
CROP_UNIT = 64  # networks that halve an image need sizes that stay even
MORE_FRAMES = "calibrate on frames in which it varies as it will in use"
LARGEST_SIZE = "calibrate on the largest size too"


class Doubt(NamedTuple):
    tensor: Tensor
    finding: str
    remedy: str
    in_float: bool = True  # otherwise it only needs room
    taints: bool = True  # whether known values that it joins are in doubt too


class Unseen(NamedTuple):
    roomy: set[Tensor]  # to be held in 16 bits, if not in float
    doubts: list[Doubt]  # those that concern a convolution


def make_room(survey: Survey, may_widen: bool) -> Unseen:
    graph, statistics = survey.graph, survey.statistics
    growing = {doubt.tensor: doubt for doubt in _growing(survey)}
    sources = {d.tensor: d for d in (*_constant_channels(graph, statistics), *_constant_tensors(survey))}
    blank = {tensor: doubt for tensor, doubt in sources.items() if doubt.in_float}  # nothing is known of these
    unknown, roomy = growing | blank, {t: doubt for t, doubt in (growing | sources).items() if doubt.taints}
    felt: dict[Doubt, None] = {}
    for layer in graph.layers:
        reads = [] if layer.has(Trait.READS_SHAPE_ONLY) else variables(layer)
        if layer.has_weights and not layer.inputs[0].prescribed:
            if doubt := unknown.get(layer.inputs[0]) or roomy.get(layer.inputs[0]):
                felt[doubt] = None
            if layer.inputs[0] in unknown and may_widen:
                keep_in_float(layer)
        for tensor in (tensor for tensor in reals(layer.outputs) if not tensor.prescribed):
            if reads and all(source in blank for source in reads):
                blank[tensor] = unknown[tensor] = blank[reads[0]]
            elif (moves_data(layer) or is_tiny(statistics[tensor])) and (doubt := _first(unknown, reads, layer)):
                unknown[tensor] = doubt
            if doubt := _first(roomy, reads, layer):
                roomy[tensor] = doubt
    for tensor in unknown:
        tensor.exact |= may_widen and not tensor.prescribed
    return Unseen(set(roomy) if may_widen else set(), list(felt))


def _first(doubts: dict[Tensor, Doubt], reads: list[Tensor], layer: Layer) -> Doubt | None:
    """The doubt that passes through the layer."""
    if layer.has(Trait.NORMALISES):
        return None
    passing = layer.inputs[2:3] if layer.kind == "attention" else reads
    return next((doubts[tensor] for tensor in passing if tensor in doubts), None)


def _constant_tensors(survey: Survey) -> Iterator[Doubt]:
    graph, frames = survey.graph, survey.frames
    from_data = set(graph.inputs)
    for layer in graph.layers:
        if not layer.has(Trait.READS_SHAPE_ONLY) and from_data.intersection(layer.reads):
            from_data.update(layer.outputs)
    for tensor, summary in survey.statistics.items():
        if tensor not in from_data or not summary.finite:
            continue
        if not summary.rows:
            yield Doubt(tensor, "was empty in every calibration frame", "calibrate on frames that reach it")
        elif _is_flat(summary) and (tensor in graph.inputs or not summary.reach):
            finding = f"was {summary.high.max():g} throughout every calibration frame"
            yield Doubt(tensor, finding, MORE_FRAMES, taints=tensor in graph.inputs)
        elif tensor in graph.inputs and len(frames) >= FEWEST_REPEATS:
            first, *others = (frame[graph.inputs.index(tensor)] for frame in frames)
            if all(np.array_equal(first, other) for other in others):
                yield Doubt(tensor, "was the same in every calibration frame", MORE_FRAMES, in_float=False)


def _is_flat(summary: Summary) -> bool:
    """A mask of ones masks nothing, and is as large as it gets."""
    return bool(summary.low.min() == summary.high.max() != 1)


def _constant_channels(graph: Graph, statistics: Statistics) -> Iterator[Doubt]:
    """Of the model's own inputs. Trained networks are full of channels that never wake."""
    origins = {tensor: tensor for tensor in graph.inputs if not tensor.learned}
    for layer in graph.layers:
        source = layer.inputs[0] if layer.inputs else None
        if layer.has_weights and source in origins and statistics[source].rows >= FEWEST_ROWS:
            constant = np.flatnonzero(statistics[source].low == statistics[source].high)
            if len(constant) >= NOTABLE_CHANNELS * statistics[source].channels:
                listed = ", ".join(map(str, constant[:8])) + (", ..." if len(constant) > 8 else "")
                finding = f"had constant channels ({listed}) in every calibration frame"
                yield Doubt(source, finding, MORE_FRAMES, in_float=not statistics[source].high[constant].all())
        elif layer.has(Trait.REORDERS) or layer.kind in ("slice", "concat", "elementwise"):
            reads = reals(layer.inputs if layer.has(Trait.JOINS) else variables(layer))
            if reads and all(tensor in origins for tensor in reads):
                origins |= dict.fromkeys(reals(layer.outputs), origins[reads[0]])


def _growing(survey: Survey) -> Iterator[Doubt]:
    """Measured, by running a frame beside its own tiling: local values then stay as they are, and sums grow."""
    graph, frame = survey.graph, survey.frames[0]
    axes = [[axis for axis, size in enumerate(tensor.shape) if size is None] for tensor in graph.inputs]
    for crops, with_batch in ((True, False), (False, False), (False, True)):
        chosen = [[axis for axis in open_axes if axis or with_batch] for open_axes in axes]
        if not any(chosen):
            continue
        small = list(map(_cropped, frame, chosen)) if crops else frame
        tiled = [np.tile(a, [1 + (axis in c) for axis in range(a.ndim)]) for a, c in zip(small, chosen, strict=True)]
        try:
            before, after = (_sizes(survey.executable, arrays) for arrays in (small, tiled))
        except Error:  # the model does not take these sizes
            continue
        grown: set[Tensor] = set()
        for layer in graph.layers:
            # Elsewhere a change is only that of the picture at the seams.
            if layer.has(Trait.ACCUMULATES) or any(t in grown or t.exact or t.dtype != FLOAT for t in variables(layer)):
                larger = [t for t in layer.outputs if t in before and (after.get(t, 0) > GROWTH * before[t]).all()]
                grown.update(larger)
                yield from (
                    Doubt(t, "grows with the size of the input", "calibrate on the largest size too") for t in larger
                )
        return


def _cropped(array: np.ndarray, axes: list[int]) -> np.ndarray:
    ends = (size // (2 * CROP_UNIT) * CROP_UNIT if axis in axes else 0 for axis, size in enumerate(array.shape))
    return np.asarray(array[tuple(slice(end or None) for end in ends)])


def _sizes(executable: Executable, frame: Frame) -> dict[Tensor, np.ndarray]:
    """Each real tensor's root mean square and peak."""
    sizes = {}

    def observe(tensor: Tensor, values: np.ndarray) -> None:
        if values.dtype == FLOAT and values.size:
            sizes[tensor] = np.array([np.sqrt(np.vdot(values, values) / values.size), np.abs(values).max()])

    executable.run(frame, observe=observe)
    return sizes

"""What a subgraph's inputs may hold before the runtime says that a frame is not like those of calibration."""

from collections.abc import Sequence

import numpy as np

from ..calibrate.scenes import black_and_white
from ..graph.fixed_point import NARROW, range_of
from ..graph.ir import FLOAT, Graph, Limits, Tensor
from ..graph.running import Frame
from ..graph.schema import Trait

PHOTO_MARGIN = 0.25  # of the span from black to white
FAR_BEYOND = 4.0  # times the range of the input's format
LEAST_SPAN = 1 / 16  # of the calibrated span, for an 8-bit network: it then has lost four of its bits
LEAST_WIDE_SPAN = 1 / 1024
USUAL_LOSS_DB = 20.0  # what the runtime tolerates of clipping in an 8-bit tensor
LOSS_SLACK_DB = 10.0  # by which one tensor of one frame may miss the target
QUIETER = 0.5  # than the quietest calibration frame


def set_limits(graph: Graph, frames: Sequence[Frame], target_db: float) -> None:
    """Mild excursions are left to the runtime's check of inner tensors, which measures what they cost."""
    if target_db > USUAL_LOSS_DB + LOSS_SLACK_DB:
        graph.tolerable_loss = 10 ** ((LOSS_SLACK_DB - target_db) / 10)
    formats = [tensor.quantization for tensor in graph.tensors() if tensor.quantization and not tensor.prescribed]
    share = LEAST_SPAN if any(form.dtype == NARROW for form in formats) else LEAST_WIDE_SPAN if formats else 0.0
    for index, tensor in enumerate(graph.inputs):
        arrays = [frame[index] for frame in frames if frame[index].size]
        if tensor.dtype != FLOAT or not arrays:
            continue
        lows, highs = (np.array([pick.reduce(a, axis=None) for a in arrays], float) for pick in (np.fmin, np.fmax))
        low, high = float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))
        tolerated, least = (-np.inf, np.inf), 0.0
        if copy := _fixed_copy(graph, tensor):
            assert copy.quantization is not None
            reach = FAR_BEYOND * max(-low, high, *(float(np.abs(end).max()) for end in range_of(copy.quantization)))
            tolerated = -reach, reach
        if formats and not tensor.learned and black_and_white(arrays):
            tolerated = low - PHOTO_MARGIN * (high - low), high + PHOTO_MARGIN * (high - low)
        if not tensor.learned and _is_not_normalised(graph, tensor) and np.isfinite(high - low):
            least = min(share * (high - low), QUIETER * float(np.min(highs - lows, where=highs > lows, initial=np.inf)))
        tensor.limits = Limits(low, high, *tolerated, least, any(np.isnan(array).any() for array in arrays))


def _fixed_copy(graph: Graph, tensor: Tensor) -> Tensor | None:
    copies = {tensor}
    for layer in graph.layers:
        if (layer.is_conversion or layer.has(Trait.REORDERS)) and layer.inputs[0] in copies:
            if layer.outputs[0].quantization:
                return layer.outputs[0]
            copies.update(layer.outputs)
    return None


def _is_not_normalised(graph: Graph, tensor: Tensor) -> bool:
    """Whether the input's own size decides that of a fixed-point tensor."""
    reached = {tensor}
    for layer in graph.layers:
        forgets = layer.has(Trait.NORMALISES) or layer.has(Trait.READS_SHAPE_ONLY) or layer.kind.endswith("attention")
        if not forgets and reached.intersection(layer.reads):
            reached.update(layer.outputs)
    return any(tensor.quantization for tensor in reached)

"""Measuring sensitivity and fitting weights need only a sample of pixels. Of a large frame they take a band of rows."""

import numpy as np

from ..._engine import Error
from ..graph.engine import Executable
from ..graph.ir import Graph
from ..graph.queries import picked
from ..graph.running import Frame

MOST_BYTES = 2**27  # of a whole frame's float tensors at a time
ROWS = 256
LARGEST_STRIDE = 64  # a band's height is the frame's, modulo this, so that branches still meet at equal sizes
GOLDEN_RATIO = 0.618


def saves_memory(graph: Graph, frame: Frame) -> bool:
    """Whether the frame is large, and the graph takes a band of it."""
    if _height(frame) <= 2 * (ROWS + LARGEST_STRIDE) or picked(graph):
        return False
    try:
        executable = Executable(graph, any_size=True)
        whole = executable.arena_bytes(frame)
        return whole > MOST_BYTES and 2 * executable.arena_bytes(band_of(frame, 0)) < whole
    except Error:
        return False


def band_of(frame: Frame, number: int) -> Frame:
    """Each number gives another place. The last axis stays whole, since it counts as the channels."""
    height = _height(frame)
    rows = min(ROWS + height % LARGEST_STRIDE, height)
    top = int((0.5 + number * GOLDEN_RATIO) % 1 * (height - rows))

    def cut(array: np.ndarray) -> np.ndarray:
        inner = array.shape[1:-1]
        return array.take(range(top, top + rows), 1 + inner.index(height)) if height in inner else array

    return list(map(cut, frame))


def _height(frame: Frame) -> int:
    return max((size for array in frame for size in array.shape[1:-1]), default=0)

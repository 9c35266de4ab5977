"""Max pooling that remembers positions, and its inverse, for windows that tile a channels-last image.

ONNX's own pair of operators would stay on the CPU provider, so each window becomes an axis instead.
"""

from collections.abc import Callable, Sequence

import numpy as np

MAX_WINDOW = 256  # pixels

AddNode = Callable[..., str]


def window_positions(node: AddNode, x: str, pooled_shape: Sequence[int], window: Sequence[int]) -> str:
    """Where in each window its first largest value lies, counted row by row."""
    (batch, rows, columns, channels), (down, across) = pooled_shape, window
    split = node("Reshape", x, [batch * rows, down, columns, across, channels])
    windows = node("Reshape", node("Transpose", split, perm=[0, 2, 1, 3, 4]), [batch, rows, columns, -1, channels])
    return node("ArgMax", windows, axis=3, keepdims=0)


def unpooled(node: AddNode, x: str, positions: str, pooled_shape: Sequence[int], window: Sequence[int]) -> str:
    """Each value at its position in a window of zeros."""
    (batch, rows, columns, channels), (down, across) = pooled_shape, window
    masks = node("Gather", np.eye(down * across, dtype=np.float32), positions)
    windows = node("Mul", masks, node("Unsqueeze", x, [4]))
    split = node("Reshape", windows, [batch * rows, columns, channels, down, across])
    pixels = node("Transpose", split, perm=[0, 3, 1, 4, 2])
    return node("Reshape", pixels, [batch, rows * down, columns * across, channels])

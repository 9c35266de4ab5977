"""A convolution as a matrix product: its weights in units of input codes, and samples of the windows that it reads."""

import numpy as np

from ... import _engine
from .ir import Layer, Quantization


def window_scales(layer: Layer, form: Quantization) -> np.ndarray:
    """What one code is worth at each place of a window, as [groups, 1, weights of a filter]."""
    (_, height, width, inputs), groups = layer.attributes["weights"].shape, layer.attributes["groups"]
    return np.tile(np.broadcast_to(form.scales, groups * inputs).reshape(groups, 1, -1), height * width)


class Windows:
    """Where a convolution reads an input of one shape. Results are [groups, windows, weights of a filter]."""

    def __init__(self, layer: Layer, shape: tuple[int, ...], count: int, random: np.random.Generator) -> None:
        """Pick at most `count` windows as the sample."""
        attributes = layer.attributes
        self._groups, kernel = attributes["groups"], np.array(attributes["weights"].shape[1:3])
        self._shape = shape if len(shape) == 4 else (1, int(np.prod(shape[:-1])), 1, shape[-1])
        batch, height, width, _ = self._shape
        size, strides, dilations = np.array([(height, width), attributes["strides"], attributes["dilations"]])
        extent = (kernel - 1) * dilations + 1
        before, total = _padding(layer, size, extent, strides)
        grid = np.maximum((size + total - extent) // strides + 1, 0)
        # For each axis, the place that each tap of each output reads.
        ys, xs = (
            np.arange(grid[i])[:, None] * strides[i] - before[i] + np.arange(kernel[i]) * dilations[i] for i in range(2)
        )
        self._shares = _shares(ys, height), _shares(xs, width)
        self.positions = int(batch * grid.prod())
        chosen = np.sort(random.choice(self.positions, min(count, self.positions), replace=False))
        image, row, column = np.unravel_index(chosen, np.maximum([batch, *grid], 1))
        y, x = ys[row, :, None], xs[column, None, :]
        self._inside = ((y >= 0) & (y < height) & (x >= 0) & (x < width)).reshape(len(chosen), kernel.prod())
        self._rows = ((image[:, None, None] * height + y) * width + x).reshape(self._inside.shape) * self._inside

    def sample(self, values: np.ndarray, zero_points: np.ndarray | int = 0) -> np.ndarray:
        taps = np.subtract(values.reshape(-1, values.shape[-1])[self._rows], zero_points, dtype=np.float32)
        taps[~self._inside] = 0
        return self._by_group(taps)

    def mean(self, values: np.ndarray, zero_points: np.ndarray | int = 0) -> np.ndarray:
        """Of all windows, not only the sample."""
        (batch, height, width, channels), (down, across) = self._shape, self._shares
        rows = (down @ values.reshape(batch, height, -1).astype(np.float32, copy=False)).mean(axis=0)
        taps = across @ rows.reshape(-1, width, channels)
        taps -= np.outer(down.sum(axis=1), across.sum(axis=1))[:, :, None] * zero_points
        return self._by_group(taps.reshape(1, -1, channels))

    def _by_group(self, taps: np.ndarray) -> np.ndarray:
        windows, count, channels = taps.shape
        grouped = taps.reshape(windows, count, self._groups, channels // self._groups).transpose(2, 0, 1, 3)
        return grouped.reshape(self._groups, windows, count * channels // self._groups)


def _shares(places: np.ndarray, size: int) -> np.ndarray:
    """For each tap along an axis, the share of the outputs for which it reads each place."""
    shares = np.zeros((places.shape[1], size), np.float32)
    outputs, taps = np.nonzero((places >= 0) & (places < size))
    shares[taps, places[outputs, taps]] = 1 / max(len(places), 1)
    return shares


def _padding(layer: Layer, size: np.ndarray, extent: np.ndarray, strides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For both axes, the padding in front and that on both sides together."""
    mode = layer.attributes.get("padding", "explicit")
    if mode == "explicit":
        pads = np.array(layer.attributes["pads"])
        return pads[:2], pads[:2] + pads[2:]
    pads = np.array(
        [_engine.same_padding(*axis, mode == "same_lower") for axis in zip(size, extent, strides, strict=True)]
    )
    return pads[:, 0], pads.sum(axis=1)

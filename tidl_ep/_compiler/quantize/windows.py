"""A convolution as a matrix product: its weights in units of input codes, and samples of the windows that it reads."""

import numpy as np

from ..ir import Layer, Quantization


def folded_weights(layer: Layer, form: Quantization) -> np.ndarray:
    """The weights that multiply the input's codes."""
    weights, groups = layer.attributes["weights"], layer.attributes["groups"]
    scales = np.broadcast_to(form.scales, groups * weights.shape[3]).reshape(groups, 1, -1)
    return (weights.reshape(groups, -1, weights.shape[3]) * scales).reshape(weights.shape)


class Windows:
    """Some of the positions at which a convolution reads an input of one shape."""

    def __init__(self, layer: Layer, shape: tuple[int, ...], count: int, random: np.random.Generator) -> None:
        attributes = layer.attributes
        kernel = np.array(attributes["weights"].shape[1:3])
        batch, *size = shape[:3] if len(shape) == 4 else (int(np.prod(shape[:-1])), 1, 1)
        strides, dilations = np.array(attributes["strides"]), np.array(attributes["dilations"])
        extent = (kernel - 1) * dilations + 1
        before, total = _padding(layer, np.array(size), extent, strides)
        grid = (batch, *np.maximum((size + total - extent) // strides + 1, 0))
        positions = int(np.prod(grid))
        chosen = np.sort(random.choice(positions, count, replace=False)) if positions > count else np.arange(positions)
        image, *corner = np.unravel_index(chosen, np.maximum(grid, 1))
        y, x = (corner[i][:, None] * strides[i] - before[i] + np.arange(kernel[i]) * dilations[i] for i in range(2))
        y, x = y[:, :, None], x[:, None, :]
        self._inside = ((y >= 0) & (y < size[0]) & (x >= 0) & (x < size[1])).reshape(len(chosen), kernel.prod())
        self._rows = ((image[:, None, None] * size[0] + y) * size[1] + x).reshape(self._inside.shape) * self._inside
        self._groups = attributes["groups"]

    def read(self, values: np.ndarray, zero_points: np.ndarray | int = 0) -> np.ndarray:
        """[groups, windows, weights of a filter], with padding as zero."""
        taps = np.subtract(values.reshape(-1, values.shape[-1])[self._rows], zero_points, dtype=np.float32)
        taps[~self._inside] = 0
        windows, count, channels = taps.shape
        grouped = taps.reshape(windows, count, self._groups, channels // self._groups).transpose(2, 0, 1, 3)
        return grouped.reshape(self._groups, windows, count * channels // self._groups)


def _padding(layer: Layer, size: np.ndarray, extent: np.ndarray, strides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For both axes, the padding in front and that on both sides together."""
    mode = layer.attributes.get("padding", "explicit")
    if mode == "explicit":
        pads = np.array(layer.attributes["pads"])
        return pads[:2], pads[:2] + pads[2:]
    total = np.maximum((-(-size // strides) - 1) * strides + extent - size, 0)
    return (total + (mode == "same_lower")) // 2, total

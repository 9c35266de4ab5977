"""Pooling, resizing and sampling."""

import itertools
import math

import numpy as np
from oracle.codec import F32, fma, maximum


def _windows(attributes, axis, size):
    """For each output, the positions of its taps, and the padded axis as a range."""
    rank = len(attributes["kernel"])
    taps, stride, dilation = (attributes[key][axis] for key in ("kernel", "strides", "dilations"))
    extent, (front, back) = (taps - 1) * dilation + 1, attributes["pads"][axis::rank]
    if attributes["padding"] != "explicit":
        total = max((math.ceil(size / stride) - 1) * stride + extent - size, 0)
        front = (total + (attributes["padding"] == "same_lower")) // 2
        back = total - front
    starts = list(range(-front, size + back - extent + (stride if attributes["ceil_mode"] else 1), stride))
    starts = starts[:-1] if attributes["ceil_mode"] and starts[-1] >= size else starts
    return [range(start, start + extent, dilation) for start in starts], range(-front, size + back)


def _pool(layer, x, combine, identity):
    axes = [_windows(layer.attributes, axis, size) for axis, size in enumerate(x.shape[1:-1])]
    result = np.empty((len(x), *(len(windows) for windows, _ in axes), x.shape[-1]), F32)
    for index in np.ndindex(result.shape[1:-1]):
        windows = [windows[i] for (windows, _), i in zip(axes, index, strict=True)]
        inside = [[i for i in taps if 0 <= i < size] for taps, size in zip(windows, x.shape[1:-1], strict=True)]
        total = nothing = np.full((len(x), x.shape[-1]), identity, F32)
        for column in inside[-1]:
            down = nothing
            for row in itertools.product(*inside[:-1]):
                down = combine(x[:, *row, column], down)
            total = combine(down, total)
        padded = [[i for i in taps if i in whole] for taps, (_, whole) in zip(windows, axes, strict=True)]
        counted = {"inside": inside, "padded": padded}.get(layer.attributes.get("divisor"), [])
        result[:, *index] = total / F32(math.prod(map(len, counted)) or 1)
    return result


def max_pool(layer, x):
    return _pool(layer, x, maximum, -np.inf)


def sum_pool(layer, x):
    return _pool(layer, x, np.add, 0)


def _blend(values, weights):
    result = weights[0] * values[0]
    for value, weight in zip(values[1:], weights[1:], strict=True):
        result = fma(weight, value, result)
    return result


def _keys_cubic(d, a):
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0))


def _resize_taps(attributes, size, outputs):
    """Indices and weights, [taps, outputs]. The other coordinate modes are held to ONNX Runtime."""
    if size == outputs:
        return np.arange(size)[None], np.ones((1, size), F32)
    x, scale = np.arange(outputs, dtype=F32), F32(outputs) / F32(size)
    x = {"asymmetric": x / scale, "half_pixel": (x + F32(0.5)) / scale - F32(0.5)}[attributes["coordinates"]]
    below = np.floor(x).astype(int)
    if attributes["mode"] == "floor":
        return below.clip(0, size - 1)[None], np.ones((1, outputs), F32)
    stretch, cubic = max(1 / float(scale), 1) if attributes.get("antialias") else 1, attributes["mode"] == "cubic"
    reach = math.ceil((1 + cubic) * stretch)
    indices = below + np.arange(1 - reach, reach + 1)[:, None]
    distances = np.abs(indices - x.astype(np.float64)) / stretch
    weights = _keys_cubic(distances, attributes["cubic_coefficient"]) if cubic else np.maximum(1 - distances, 0)
    return indices.clip(0, size - 1), (weights / weights.cumsum(0)[-1]).astype(F32)


def resize(layer, x, sizes):
    shape = [
        size if entry < 0 else int(sizes[entry])
        for size, entry in zip(x.shape, layer.attributes["entries"], strict=True)
    ]
    line = x.ndim - 1 - (x.ndim > 1 and shape[-1] == x.shape[-1])
    tables = [_resize_taps(layer.attributes, *pair) for pair in zip(x.shape, shape, strict=True)]

    def along(axis, weights):
        return weights.reshape(-1, *[1] * (x.ndim - 1 - axis))

    x = _blend([x.take(indices, line) for indices in tables[line][0]], [along(line, w) for w in tables[line][1]])
    values, weights = [], []
    for taps in itertools.product(*(zip(*table, strict=True) for table in tables[:line])):
        value, weight = x, F32(1)
        for axis, (indices, factors) in reversed(list(enumerate(taps))):
            value, weight = value.take(indices, axis), weight * along(axis, factors)
        values.append(value)
        weights.append(weight)
    return _blend(values, weights)


def picture(layer, *planes):
    attributes, channels = layer.attributes, []
    for x in planes:
        x = x.astype(F32)
        for axis, size in zip((1, 2), attributes["size"], strict=True):
            indices, weights = _resize_taps(attributes, x.shape[axis], size)
            x = sum(x.take(i, axis) * w.reshape(-1, *[1] * (3 - axis)) for i, w in zip(indices, weights, strict=True))
        channels += list(np.moveaxis(x, 3, 0))
    result = attributes["bias"]
    for channel, column in zip(channels, attributes["matrix"].T, strict=True):
        result = result + channel[..., None] * column
    top, left, bottom, right = attributes["pads"]
    pads = np.maximum([(0, 0), (top, bottom), (left, right), (0, 0)], 0)
    padded = np.pad(result.clip(*attributes["bounds"]), pads, constant_values=attributes["fill"])
    return padded[:, max(-top, 0) : min(bottom, 0) or None, max(-left, 0) : min(right, 0) or None]


def _sample(image, rows, columns, gain=1):
    pairs = [(image[y, x], wy * wx * gain) for y, wy in rows for x, wx in columns]
    return _blend(*zip(*pairs, strict=True)) if pairs else np.zeros(image.shape[-1], F32)


def _sample_taps(x, size, mode="linear", padding="zeros", align_corners=False):
    below = np.rint(x) if mode == "nearest" else np.floor(x)
    t, a = x - below, F32(-0.75)
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * a for d in (t + 1, 2 - t)]
    weights = {"nearest": [F32(1)], "linear": [1 - t, t], "cubic": [far[0], *near, far[1]]}[mode]
    indices = int(below) - (mode == "cubic") + np.arange(len(weights))
    if padding != "zeros":
        extension, margin = "edge" if padding == "border" else "reflect" if align_corners else "symmetric", 100
        indices = np.pad(np.arange(size), margin, extension)[indices + margin]
    return [(index, weight) for index, weight in zip(indices, weights, strict=True) if 0 <= index < size]


def grid_sample(layer, x, grid):
    sizes = F32(x.shape[2:0:-1])
    grid = (grid + 1) / 2 * (sizes - 1) if layer.attributes["align_corners"] else ((grid + 1) * sizes - 1) / 2
    result = np.empty((*grid.shape[:3], x.shape[3]), F32)
    for index in np.ndindex(grid.shape[:3]):
        taps = [_sample_taps(grid[index][1 - axis], x.shape[1 + axis], **layer.attributes) for axis in (0, 1)]
        result[index] = _sample(x[index[0]], *taps)
    return result


def deformed_windows(layer, x, offsets, gains=None):
    kernel, strides, dilations, pads = (layer.attributes[key] for key in ("kernel", "strides", "dilations", "pads"))
    pixels, parts = offsets.shape[:3], np.split(x, layer.attributes["offset_groups"], -1)
    offsets = offsets.reshape(*pixels, len(parts), *kernel, 2)
    gains = np.ones(offsets.shape[:-1], F32) if gains is None else gains.reshape(offsets.shape[:-1])
    samples = np.empty((*pixels, *kernel, len(parts), parts[0].shape[-1]), F32)
    for index in np.ndindex(gains.shape):
        image, row, column, part, *tap = index
        position = F32(np.multiply((row, column), strides) - pads[:2] + np.multiply(tap, dilations)) + offsets[index]
        taps = [_sample_taps(position[axis], x.shape[1 + axis]) for axis in (0, 1)]
        samples[image, row, column, *tap, part] = _sample(parts[part][image], *taps, gains[index])
    return (
        samples.reshape(*pixels, math.prod(kernel), layer.attributes["groups"], -1).swapaxes(3, 4).reshape(*pixels, -1)
    )

"""Gathers what a model does to a camera's bytes into one `picture` layer, so that no frame is ever held as floats.

The layer starts as a resize, and takes in what follows for as long as that keeps to its order of work: joining luma and
chroma, a colour matrix, a clamp, and a border or a crop.
"""

from dataclasses import replace

import numpy as np

from ..graph.ir import FLOAT, INDEX, Layer, Tensor
from .editor import Editor, rewrites

_MOST_CHANNELS = 4
_LARGEST_SIDE = 1 << 20
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


@rewrites("resize")
def resize_bytes(editor: Editor, layer: Layer) -> list[Layer] | None:
    (source, target), method = layer.inputs, layer.attributes
    cast, result = editor.producer(source), layer.outputs[0]
    if not cast or not cast.is_conversion or cast.inputs[0].dtype != np.uint8 or source.prescribed or layer.function:
        return None
    is_plain = method["mode"] == "linear" and method["coordinates"] in _COORDINATES and not method["antialias"]
    if not is_plain or len(source.shape) != 4 or target.constant is None or result.exact:
        return None
    if not all(size and size <= _LARGEST_SIDE for size in (*source.shape[1:], *result.shape[1:])):
        return None
    channels, entries = source.channels or 0, method["entries"]
    # A scale that does not give a whole size places the samples differently.
    pairs = list(zip(source.shape, result.shape, strict=True))
    ratios = [np.float32(after or 1) / np.float32(before or 1) for before, after in pairs]
    scales = [target.constant[entry] if entry >= 0 else 1 for entry in entries]
    if any(before != after for before, after in pairs[::3]) or (target.dtype != INDEX and scales != ratios):
        return None
    if channels > _MOST_CHANNELS or (source.shape[0] is None and target.dtype == INDEX and entries[0] >= 0):
        return None
    attributes = {"size": list(result.shape[1:3]), "mode": "linear", "coordinates": method["coordinates"]}
    attributes |= _unmixed(channels) | {"bounds": np.array([-np.inf, np.inf], FLOAT), "pads": [0] * 4, "fill": 0.0}
    return [replace(layer, kind="picture", inputs=cast.inputs[:], attributes=attributes)]


@rewrites("concat")
def join_luma_and_chroma(editor: Editor, layer: Layer) -> list[Layer] | None:
    if layer.attributes["axis"] != 3 or [tensor.channels for tensor in layer.inputs] != [1, 2]:
        return None
    luma, chroma = (_open_picture(editor, tensor) for tensor in layer.inputs)
    if not (luma and chroma and _only_resizes(luma) and _only_resizes(chroma)):
        return None
    if luma.attributes["coordinates"] != chroma.attributes["coordinates"]:
        return None
    return [_extended(replace(luma, inputs=luma.inputs + chroma.inputs), layer, **_unmixed(3))]


@rewrites("conv")
def mix_colours(editor: Editor, layer: Layer) -> list[Layer] | None:
    picture, window = _open_picture(editor, layer.inputs[0]), layer.attributes
    weights = window["weights"]
    is_pointwise = weights.shape[1:3] == (1, 1) and window["strides"] == [1, 1] and not any(window["pads"])
    if not (picture and _only_resizes(picture) and is_pointwise and window["groups"] == 1):
        return None
    if len(weights) > _MOST_CHANNELS or layer.function or layer.prescribed_weights:
        return None
    return [_extended(picture, layer, matrix=weights.reshape(len(weights), -1), bias=window["bias"])]


@rewrites("elementwise")
def clamp_colours(editor: Editor, layer: Layer) -> list[Layer] | None:
    if not layer.function or layer.function.op != "clamp":
        return None
    source, *ends = layer.function.arguments
    picture = _open_picture(editor, source) if isinstance(source, Tensor) else None
    bounds = [
        end.constant.item()
        for end in ends
        if isinstance(end, Tensor) and end.constant is not None and end.constant.size == 1
    ]
    if not picture or _is_clamped(picture) or len(bounds) != 2 or not bounds[0] <= bounds[1]:
        return None
    return [_extended(picture, layer, bounds=np.array(bounds, FLOAT))]


@rewrites("pad")
def frame_picture(editor: Editor, layer: Layer) -> list[Layer] | None:
    picture = _open_picture(editor, layer.inputs[0])
    if not picture or layer.attributes["mode"] != "constant":
        return None
    amounts, fill = (tensor.constant for tensor in layer.inputs[1:])
    if amounts is None or fill is None or not np.isfinite(fill).all() or amounts[[0, 3, 4, 7]].any():
        return None
    pads = amounts[[1, 2, 5, 6]]
    if (
        np.abs(pads).max() > _LARGEST_SIDE
        or (pads.clip(max=0).reshape(2, 2).sum(0) + picture.attributes["size"]).min() < 1
    ):
        return None
    return [_extended(picture, layer, pads=pads.tolist(), fill=float(fill.item()))]


RULES = (resize_bytes, join_luma_and_chroma, mix_colours, clamp_colours, frame_picture)


def _open_picture(editor: Editor, tensor: Tensor) -> Layer | None:
    """One that has not come to its last step."""
    picture = editor.private_producer(tensor, "picture")
    return picture if picture and not picture.function and not any(picture.attributes["pads"]) else None


def _is_clamped(picture: Layer) -> bool:
    return bool(np.isfinite(picture.attributes["bounds"]).any())


def _only_resizes(picture: Layer) -> bool:
    plain = _unmixed(picture.outputs[0].channels or 0)
    return not _is_clamped(picture) and all(np.array_equal(picture.attributes[key], plain[key]) for key in plain)


def _unmixed(channels: int) -> dict[str, np.ndarray]:
    return {"matrix": np.eye(channels, dtype=FLOAT), "bias": np.zeros(channels, FLOAT)}


def _extended(picture: Layer, last: Layer, **changes: object) -> Layer:
    return replace(picture, outputs=last.outputs, attributes=picture.attributes | changes)

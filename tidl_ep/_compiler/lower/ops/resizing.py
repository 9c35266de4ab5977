"""Resize and Upsample."""

import math
from typing import Any

import numpy as np

from ...graph.ir import FLOAT, INDEX, Tensor, constant
from ...read.kernel_shapes import scaled_size
from ...read.source import Node, Value, require
from ..builder import Builder
from ._arguments import axes_in, planned
from ._functions import require_float
from ._layers import static_sizes
from .registry import lowers

NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
CROP = "tf_crop_and_resize"
COORDINATES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
    *("tf_half_pixel_for_nn", CROP),
)


@lowers("Resize", "Upsample")
def resize(builder: Builder, node: Node) -> None:
    """Floats, in every mode. Scales or sizes are constant or come from shapes. A crop needs constant sizes and roi."""
    x = node.input()
    require_float(x)
    require(x.rank > 0, "its input is a scalar")
    layout = builder.layout_of(x)
    tensor, target = builder.read(x, layout), _target(builder, node)
    axes = axes_in(node.attributes.get("axes") or range(x.rank), x.rank)
    require(target.shape in ((len(axes),), (None,)), "it needs one entry for each axis")
    entries = [axes.index(axis) if axis in axes else -1 for axis in layout]
    attributes: dict[str, Any] = _method(node) | {"entries": entries}
    policy = node.attributes.get("keep_aspect_ratio_policy", "stretch") if target.dtype == INDEX else "stretch"
    require(policy in ("stretch", "not_larger", "not_smaller"), f"its aspect ratio policy '{policy}' is unknown")
    known = _known_sizes(builder, tensor, target, entries) if policy == "stretch" else [None] * x.rank
    shape = tuple(old if entry < 0 else new for old, new, entry in zip(tensor.shape, known, entries, strict=True))
    if attributes["coordinates"] == CROP:
        require(target.dtype == INDEX and target.constant is not None, "it crops without constant sizes")
        attributes |= _crop(
            node, entries, [None not in pair and pair[0] != pair[1] for pair in zip(tensor.shape, shape, strict=True)]
        )
    picks = attributes["mode"] not in ("linear", "cubic") and attributes["coordinates"] != CROP
    kind = "resize_nearest" if picks and tensor.channels is not None and shape[-1] == tensor.channels else "resize"
    builder.write(node.output(), builder.layer(kind, [tensor, target], shape, policy=policy, **attributes), layout)


def _target(builder: Builder, node: Node) -> Tensor:
    """The scales or the sizes."""
    if "scales" in node.attributes:
        return constant(np.array(node.attributes["scales"], FLOAT))
    positions = (3, 2) if node.op_type == "Resize" and node.opset >= 11 else (1,)
    given = [value for value in map(node.optional, positions) if value and not _is_empty(value)]
    require(len(given) == 1, "it does not have exactly one of scales and sizes")
    return planned(builder, given[0])


def _is_empty(value: Value) -> bool:
    return value.known_shape is not None and 0 in value.known_shape


def _method(node: Node) -> dict[str, Any]:
    mode = node.attributes.get("mode", "nearest")
    require(mode in ("nearest", "linear", "cubic"), f"its mode '{mode}' is unknown")
    if node.op_type == "Upsample" or node.opset < 11:
        require(mode != "cubic", "its opset has no cubic mode")
        return {"mode": "legacy" if mode == "nearest" else mode, "coordinates": "asymmetric"}
    coordinates = node.attributes.get("coordinate_transformation_mode", "half_pixel")
    require(coordinates in COORDINATES, f"its coordinate transformation '{coordinates}' is unknown")
    if mode == "nearest":
        rounding = node.attributes.get("nearest_mode", NEAREST_MODES[0])
        require(rounding in NEAREST_MODES, f"its nearest_mode '{rounding}' is unknown")
        return {"mode": rounding, "coordinates": coordinates}
    flags = {key: int(bool(node.attributes.get(key, 0))) for key in ("antialias", "exclude_outside")}
    cubic = {"cubic_coefficient": float(node.attributes.get("cubic_coeff_a", -0.75))} if mode == "cubic" else {}
    return {"mode": mode, "coordinates": coordinates} | flags | cubic


def _known_sizes(builder: Builder, x: Tensor, target: Tensor, entries: list[int]) -> list[int | None]:
    if target.dtype == INDEX and target.shape != (None,):
        sizes = static_sizes(builder, target)
        return [sizes[entry] for entry in entries]
    if target.constant is None:
        return [None] * len(entries)
    scales = target.constant.tolist()
    require(all(0 < scale < math.inf for scale in scales), "one of its scales is not a positive number")
    pairs = zip(x.shape, entries, strict=True)
    return [size if size is None or entry < 0 else scaled_size(size, scales[entry]) for size, entry in pairs]


def _crop(node: Node, entries: list[int], changes: list[bool]) -> dict[str, Any]:
    region = node.input(1).require_constant("roi").astype(FLOAT)
    require(region.size == 2 * (max(entries) + 1), "its roi does not match its axes")
    crop = np.array([region.reshape(2, -1)[:, entry] if entry >= 0 else (0, 1) for entry in entries], FLOAT)
    # ONNX Runtime, unlike the standard, does not crop such an axis.
    require((crop[np.logical_not(changes)] == (0, 1)).all(), "it crops an axis whose size may not change")
    return {"crop": crop, "fill": float(node.attributes.get("extrapolation_value", 0))}

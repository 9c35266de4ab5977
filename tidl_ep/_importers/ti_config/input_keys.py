"""The keys of an import configuration that describe the model's inputs. Most have one value for each input."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._data.cameras import MAX_SIDE, Size
from ..._data.images import Preprocessing
from ..._data.inputs import Input
from .keys import Config
from .syntax import ConfigFile

_ELEMENT_TYPES = tuple(map(np.dtype, ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<f4", "<u8", "<i8")))
_SIZES = range(-1, MAX_SIDE + 1)
_CAFFE_MEAN = (104.0, 117.0, 123.0)
# The older dialect's preProcType: whether channels are BGR, the mean, and the scale.
_RECIPES: dict[int, tuple[bool, Sequence[float], Sequence[float]]] = {
    0: (True, [0], [1]),
    1: (True, _CAFFE_MEAN, [1]),
    2: (False, [128], [1]),
    3: (False, [0], [1]),
    4: (True, [0], [1]),
    5: (False, [128], [1]),
    6: (False, (123.675, 116.28, 103.53), (1 / 58.395, 1 / 57.12, 1 / 57.375)),
}
_OWN_RECIPE = 256
_NORMALIZING_RECIPES = (6, _OWN_RECIPE)  # their results are real values, not codes
_CLAMPING_RECIPE = 1  # the only one whose differences can exceed 127, at which TI clamps them
_ONE = 255  # how the older dialect writes an inQuantFactor of 1


@dataclass(frozen=True)
class InputPlan:
    """The prepared model takes `stored` values, and gives (min(value, ceiling) - mean) * scale to the original one."""

    stored: np.dtype
    channels_last: bool
    ceiling: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    images: Preprocessing


def is_channels_last(config: Config, target: Input) -> bool:
    if target.shape is not None and len(target.shape) != 4:
        return False
    return target.channels_last if config.importer.channels_last is None else config.importer.channels_last


def resized_shapes(config: Config, inputs: Sequence[Input]) -> list[tuple[int | None, ...] | None]:
    """The inputs' shapes after the keys for TI's six dimensions. The 1 of inDIM1 and inDIM2 is only their default."""
    keys = ("numBatches", "inDIM1", "inDIM2", "inNumChannels", "inHeight", "inWidth")
    columns = [_per_input(config.file, key, _SIZES, -1, len(inputs)) for key in keys]
    shapes: list[tuple[int | None, ...] | None] = []
    for target, given in zip(inputs, zip(*columns, strict=True), strict=True):
        if 0 in given:
            raise config.file.error(keys[given.index(0)], "a size must be positive, or -1 for the model's own")
        if target.shape is None and max(given) < 0:
            shapes.append(None)
            continue
        shape = list((None,) * 4 if target.shape is None else target.shape)
        rank = len(shape)
        leading = (0 if rank >= 4 else -1, *(axis if axis > 0 else -1 for axis in (rank - 5, rank - 4)))
        axes = (*leading, *((3, 1, 2) if is_channels_last(config, target) else range(rank - 3, rank)))
        for key, axis, size in zip(keys, axes, given, strict=True):
            if axis >= 0 and size > 0 and (size > 1 or not key.startswith("inDIM") or shape[axis] is None):
                shape[axis] = size
            elif size > 1:
                raise config.file.error(key, f"{target} has no such axis")
        if shape and (shape[0] is None or (config.importer.name == "caffe" and len(shape) == 4 and given[0] < 0)):
            shape[0] = 1  # Caffe's deploy files customarily say 10
        shapes.append(tuple(shape))
    return shapes


def plan_inputs(config: Config, inputs: Sequence[Input]) -> list[InputPlan]:
    """`inputs` are those of the model after resizing."""
    file, count = config.file, len(inputs)
    axes = [_channels_and_size(config, target) for target in inputs]
    types = _stored_types(config, count)
    layouts = _per_input(file, "inLayout", (0, 1), 0, count)
    recipe = file.integer("preProcType", (*_RECIPES, _OWN_RECIPE), 0) if config.older_dialect else None
    factors, zero_points = _quantization_factors(config, count, recipe), _numbers(file, "inZeroPoint", 0, [1] * count)
    normalized = _per_input(file, "inDataNorm", (0, 1), int(recipe == _OWN_RECIPE), count)
    channel_counts = [channels if wanted else 0 for (channels, _), wanted in zip(axes, normalized, strict=True)]
    means, scales = (_numbers(file, key, value, channel_counts) for key, value in (("inMean", 0), ("inScale", 1)))
    if not any(normalized) and (key := next((key for key in ("inMean", "inScale") if key in file), None)):
        file.note(key, "ignored, because inDataNorm is not 1")

    plans = []
    for index, (channels, size) in enumerate(axes):
        mean, scale = (means[index], scales[index]) if normalized[index] else (np.zeros(1), np.ones(1))
        if types[index].kind != "f":  # integers are codes: real = (code - zero point) / factor
            mean, scale = mean * factors[index] + zero_points[index], scale / factors[index]
        ceiling = np.array([np.inf])
        if recipe in _RECIPES and config.data_kind != "raw":
            _, recipe_mean, recipe_scale = _RECIPES[recipe]
            if len(recipe_mean) not in (1, channels):
                raise file.error("preProcType", f"it is for three channels, but {inputs[index]} has {channels}")
            mean, scale = recipe_mean + mean / np.asarray(recipe_scale), scale * recipe_scale
            ceiling = np.add(recipe_mean, 127) if recipe == _CLAMPING_RECIPE else ceiling
        images = _image_rule(file, index, count, size) if recipe is None else _older_image_rule(recipe, size)
        if config.data_kind != "raw" and _is_deep(config, count)[index]:
            images = replace(images, keep_values=True)
        plans.append(InputPlan(types[index], bool(layouts[index]), ceiling, mean, scale, images))
    return plans


def _channels_and_size(config: Config, target: Input) -> tuple[int, Size]:
    """Zero stands for a size that is left open."""
    shape = (1, 1, 1, *(size or 0 for size in target.shape or (0, 0, 0)))[-3:]
    channels, height, width = (shape[2], *shape[:2]) if is_channels_last(config, target) else shape
    return channels or 3, (width, height)


def _per_input(file: ConfigFile, key: str, allowed: Collection[int], default: int, count: int) -> list[int]:
    values = file.integers(key, allowed) or [default]
    if len(values) not in (1, count):
        raise file.error(key, f"there are {len(values)} values for the model's {count} input(s)")
    return values * count if len(values) == 1 else values


def _numbers(file: ConfigFile, key: str, default: float, counts: Sequence[int]) -> list[np.ndarray]:
    """So many numbers for each input, from one list; a single number stands for all."""
    values = file.numbers(key) or [default]
    if len(values) == 1 or not any(counts):
        return [np.array(values[:1], float)] * len(counts)
    if len(values) != sum(counts):
        raise file.error(key, f"expected 1 or {sum(counts)} numbers, but there are {len(values)}")
    return np.split(np.array(values), np.cumsum(counts)[:-1])


def _stored_types(config: Config, count: int) -> list[np.dtype]:
    codes = range(len(_ELEMENT_TYPES))
    declared = _per_input(config.file, "inElementType", codes, int(config.older_dialect), count)
    raw = _per_input(config.file, "rawDataInElementType", range(-1, len(codes)), -1, count)
    types = [_ELEMENT_TYPES[code if own < 0 else own] for code, own in zip(declared, raw, strict=True)]
    if config.data_kind not in ("image", "list"):
        return types
    pixels = [_ELEMENT_TYPES[code if _ELEMENT_TYPES[code].kind == "f" else 0] for code in declared]
    return [own if deep else usual for own, usual, deep in zip(types, pixels, _is_deep(config, count), strict=True)]


def _is_deep(config: Config, count: int) -> list[bool]:
    """Whether the data is said to hold more than 8 bits. inElementType cannot tell: it is wide for any 16-bit model."""
    codes = _per_input(config.file, "rawDataInElementType", range(-1, len(_ELEMENT_TYPES)), -1, count)
    return [code >= 0 and _ELEMENT_TYPES[code].itemsize > 1 for code in codes]


def _quantization_factors(config: Config, count: int, recipe: int | None) -> list[float]:
    key = "inTensorScale" if "inTensorScale" in config.file else "inQuantFactor"
    factors = [float(values[0]) for values in _numbers(config.file, key, -1, [1] * count)]
    if any(factor < 1e-9 and factor != -1 for factor in factors):
        raise config.file.error(key, "the factor must be positive")
    if not config.older_dialect:
        return [abs(factor) for factor in factors]
    # By default, a TensorFlow network sees signed codes from -1 to 1, and unsigned ones from 0 to 1.
    signed = _per_input(config.file, "inElementType", range(len(_ELEMENT_TYPES)), 1, count)
    scaled = config.importer.name == "tensorflow" and recipe not in _NORMALIZING_RECIPES
    defaults = [(128 if code else 256) if scaled else 1 for code in signed]
    return [default if factor == -1 else factor / _ONE for factor, default in zip(factors, defaults, strict=True)]


def _image_rule(file: ConfigFile, index: int, count: int, size: Size) -> Preprocessing:
    outer = []
    for key, side in zip(("resizeWidth", "resizeHeight"), size, strict=True):
        given = _per_input(file, key, _SIZES, -1, count)[index]
        if 0 <= given < side:
            raise file.error(key, f"it is less than the input's {side}, which is cropped from the resized image")
        outer.append(side if given < 0 else given)
    return Preprocessing(
        bgr=not _per_input(file, "inDataFormat", (0, 1), 1, count)[index],
        resize="crop" if _per_input(file, "inResizeType", (0, 1), 0, count)[index] else "stretch",
        resize_to=(outer[0], outer[1]) if all(outer) and tuple(outer) != size else None,
    )


def _older_image_rule(recipe: int, size: Size) -> Preprocessing:
    side = {0: 256, 1: 256, 3: 32}.get(recipe, 0)
    width, height = (own * 8 // 7 if recipe == 2 else max(own, side) for own in size)
    bgr = recipe not in _RECIPES or _RECIPES[recipe][0]
    return Preprocessing(bgr=bgr, resize_to=(width, height) if all(size) and (width, height) != size else None)

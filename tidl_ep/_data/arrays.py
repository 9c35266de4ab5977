"""Reads NumPy's files, and fits their arrays to a model's inputs."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._files import Error
from .inputs import IMAGE_CHANNELS, Input

ARRAY_SUFFIXES = (".npy", ".npz")


def load_arrays(path: Path) -> np.ndarray | dict[str, np.ndarray]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"{path} does not hold NumPy arrays of numbers, or is damaged") from error


def as_stack(name: str, array: np.ndarray, target: Input) -> np.ndarray:
    """The array with a first axis that counts frames. It may be a frame, many, a long batch, or lack the batch axis."""
    shape = array.shape
    if array.size:
        if target.accepts(shape):
            return array[None]
        if shape and target.accepts(shape[1:]):
            return array
        batch = (target.shape[0] or 1) if target.shape else 1
        if shape and shape[0] % batch == 0 and target.accepts((batch, *shape[1:])):
            return array.reshape(-1, batch, *shape[1:])
        if target.accepts((1, *shape)):
            return array[None, None]
        if (frame := _frame_but_for_ones(shape, target)) is not None:
            return array.reshape(-1, *frame)
    hint = "; transpose it into the input's order of axes" if _is_transposed(shape, target) else ""
    raise Error(f"{name} has the shape {list(shape)}, which does not fit {target}{hint}")


def converted(name: str, array: np.ndarray, target: Input) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise Error(f"{name} holds {array.dtype}, not real numbers")
    with np.errstate(invalid="ignore", over="ignore"):
        result = np.array(array, target.dtype, order="C")
    if target.dtype.kind != "f" and not np.array_equal(result, array):
        raise Error(f"{name} holds {array.dtype} values that do not fit {target}")
    return result


def _frame_but_for_ones(shape: tuple[int, ...], target: Input) -> tuple[int, ...] | None:
    """A frame's shape, if the array differs only in axes of size 1, which leave the order of its values alone.

    Only the first axis may count frames: the 3 of [1, 3, H, W] is colours.
    """
    declared = target.shape or ()
    batch = (declared[0] or 1) if declared else 1
    for count, item in ((1, shape), (shape[0] if shape else 1, shape[1:])):
        if declared and count % batch == 0 and (sizes := _settled(declared[1:], item)) is not None:
            return batch, *sizes
        if None not in declared[:1] and (sizes := _settled(declared, item)) is not None:
            return sizes
    return None


def _settled(declared: Sequence[int | None], item: Sequence[int]) -> tuple[int, ...] | None:
    """The declared sizes, with the item's for those that are open, if the two agree apart from their ones."""
    wanted, given = [size for size in declared if size != 1], [size for size in item if size != 1]
    if len(wanted) != len(given) or any(a not in (None, b) for a, b in zip(wanted, given, strict=True)):
        return None
    if wanted and wanted[-1] is None and given[-1] in IMAGE_CHANNELS:  # [H, W, 3] is not H images that are 3 wide
        return None
    remaining = iter(given)
    return tuple(1 if size == 1 else next(remaining) for size in declared)


def _is_transposed(shape: tuple[int, ...], target: Input) -> bool:
    if len(shape) < 3 or len(target.shape or ()) < 3:
        return False
    a, b, c = shape[-3:]
    image = Input(target.name, target.dtype, (target.shape or ())[-3:])
    return not image.accepts((a, b, c)) and (image.accepts((c, a, b)) or image.accepts((b, c, a)))

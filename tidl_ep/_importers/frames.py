"""Finds the frames in images, lists of images and arrays. A frame is read only when it is used."""

import logging
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .._files import Error, read_text
from .files import find_file
from .images import Preprocessing, image_axes, image_tensor, is_image
from .inputs import Input

log = logging.getLogger(__name__)

Feed = dict[str, np.ndarray]
Source = str | os.PathLike[str] | np.ndarray | Mapping[str, np.ndarray]
Data = Source | Iterable[Source]

_ARRAY_SUFFIXES = (".npy", ".npz")


@dataclass(frozen=True)
class Picture:
    paths: tuple[Path, ...]  # one for each input of the model
    label: int | None = None


@dataclass(frozen=True)
class Frame:
    name: str
    load: Callable[[], Feed]
    pictures: Sequence[Picture] = ()  # along the batch axis; the last one is repeated to fill it


def find_frames(data: Data, inputs: Sequence[Input], rule: Preprocessing) -> list[Frame]:
    sources = [data] if isinstance(data, str | os.PathLike | np.ndarray | Mapping) else list(data)
    frames: list[Frame] = []
    pictures: list[Picture] = []
    for number, source in enumerate(sources):
        if isinstance(source, np.ndarray | Mapping):
            frames += _array_frames(f"array {number}", source, inputs)
            continue
        if not isinstance(source, str | os.PathLike):
            raise Error(f"the data holds an object of the type {type(source).__name__}; give paths or NumPy arrays")
        if not Path(source).exists():
            raise Error(f"there is no file or folder {source}")
        for path in _usable_files(Path(source)) if Path(source).is_dir() else [Path(source)]:
            if path.suffix.lower() in _ARRAY_SUFFIXES:
                frames += _array_frames(str(path), _load_arrays(path), inputs)
            else:
                pictures += [Picture((path,))] if is_image(path) else read_image_list(path, len(inputs))
    if frames and not pictures and rule != Preprocessing():
        raise Error("mean, scale, channel order and resizing are for images; arrays are fed as they are")
    frames += picture_frames(pictures, inputs, [rule] * len(inputs))
    if not frames:
        raise Error(f"there are no images or arrays in {', '.join(map(str, sources)) or 'the data'}")
    return frames


def spread(frames: Sequence[Frame], count: int | None) -> list[Frame]:
    """At most so many, taken evenly: neighbours in a folder or a video are alike."""
    if count is not None and count < 1:
        raise Error(f"the number of frames must be at least 1, but is {count}")
    if count is None or len(frames) <= count:
        return list(frames)
    log.warning("using %d of the %d frames; --frames sets the number", count, len(frames))
    return [frames[index * len(frames) // count] for index in range(count)]


def picture_frames(pictures: Sequence[Picture], inputs: Sequence[Input], rules: Sequence[Preprocessing]) -> list[Frame]:
    if not pictures:
        return []
    if not inputs or any(len(picture.paths) != len(inputs) for picture in pictures):
        raise Error(f"the model has {len(inputs)} inputs; give .npz files, or a list with an image for each on a line")
    size = image_axes(inputs[0])[0]
    for target in inputs:
        _limit_size(target, image_axes(target))

    def load(batch: Sequence[Picture]) -> Feed:
        full = [*batch, *[batch[-1]] * (size - len(batch))]
        return {
            target.name: image_tensor([picture.paths[index] for picture in full], target, rule)
            for index, (target, rule) in enumerate(zip(inputs, rules, strict=True))
        }

    batches = [pictures[start : start + size] for start in range(0, len(pictures), size)]
    return [Frame(str(batch[0].paths[0]), partial(load, batch), batch) for batch in batches]


def read_image_list(path: Path, images_per_line: int) -> list[Picture]:
    """A line has an image for each input, and may end in a class number."""
    pictures = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        entry = line.strip().rstrip(",;\t ")
        if not entry or entry.startswith("#"):
            continue
        label = re.search(r"(?<=[\s,;])-?\d{1,9}$", entry)
        entry = entry[: label.start()].rstrip(",;\t ") if label else entry
        # A lone path may hold spaces without being quoted.
        names = [name.strip('"') for name in ([entry] if images_per_line == 1 else re.findall(r'"[^"]*"|\S+', entry))]
        if len(names) != images_per_line:
            raise Error(f"{path}, line {number}: expected an image for each of the model's {images_per_line} inputs")
        found = [find_file(name, path) for name in names]
        if None in found:
            name = names[found.index(None)][:200]
            raise Error(
                f"{path}, line {number}: there is no image '{name}', in the working directory or beside the list"
            )
        pictures.append(Picture(tuple(filter(None, found)), int(label[0]) if label else None))
    return pictures


def raw_frames(path: Path, inputs: Sequence[Input], stored_types: Sequence[np.dtype]) -> list[Frame]:
    """A file without a header: frame after frame, and in a frame one input after another."""
    shapes = [static_shape(target) for target in inputs]
    frame_type = np.dtype([("", dtype, shape) for dtype, shape in zip(stored_types, shapes, strict=True)])
    count, rest = divmod(path.stat().st_size, frame_type.itemsize)
    if rest or not count:
        parts = " and ".join(f"{list(shape)} {dtype}" for shape, dtype in zip(shapes, stored_types, strict=True))
        raise Error(
            f"{path} has {path.stat().st_size} bytes, but a frame of {parts} has {frame_type.itemsize}; "
            "check the input sizes and rawDataInElementType"
        )

    def load(index: int) -> Feed:
        record = np.fromfile(path, frame_type, 1, offset=index * frame_type.itemsize)[0]
        return {target.name: _converted(str(path), record[i], target) for i, target in enumerate(inputs)}

    return [Frame(f"{path}[{index}]", partial(load, index)) for index in range(count)]


def random_frames(inputs: Sequence[Input], count: int) -> list[Frame]:
    """The same every time. Integers wider than a byte are usually indices, so they are zero."""

    def draw(target: Input, generator: np.random.Generator) -> np.ndarray:
        high = 1 if target.dtype.kind == "f" else np.iinfo(target.dtype).max if target.dtype.char in "bB" else 0
        return np.asarray(generator.uniform(0, high, static_shape(target))).astype(target.dtype)

    def load(seed: int) -> Feed:
        generator = np.random.default_rng(seed)
        return {target.name: draw(target, generator) for target in inputs}

    return [Frame(f"random {index}", partial(load, index)) for index in range(count)]


def static_shape(target: Input) -> tuple[int, ...]:
    """An open batch size counts as 1."""
    if target.shape is None or None in target.shape[1:]:
        raise Error(f"{target} has sizes that the model leaves open; give data, or sizes, that settle them")
    shape = tuple(size or 1 for size in target.shape)
    _limit_size(target, shape)
    return shape


def holds_frames(path: Path) -> bool:
    return path.suffix.lower() in _ARRAY_SUFFIXES or is_image(path)


def _limit_size(target: Input, sizes: Iterable[int | None]) -> None:
    if math.prod(filter(None, sizes)) * max(target.dtype.itemsize, 4) >= 1 << 30:
        raise Error(f"{target} is too large: a frame must be under 1 GB in float")


def _usable_files(folder: Path) -> list[Path]:
    def natural(path: Path) -> list[str]:
        return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]

    files = sorted((path for path in folder.rglob("*") if path.is_file()), key=natural)
    hidden = {path for path in files if any(part.startswith(".") for part in path.relative_to(folder).parts)}
    usable = [p for p in files if p not in hidden and holds_frames(p)]
    if stray := sorted(path.name for path in set(files).difference(usable)):
        names = ", ".join(stray[:3]) + (f" and {len(stray) - 3} more" if len(stray) > 3 else "")
        log.warning("skipped in %s, as neither images nor arrays: %s", folder, names)
    return usable


def _load_arrays(path: Path) -> np.ndarray | Feed:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise Error(f"{path} does not hold NumPy arrays of numbers, or is damaged") from error


def _array_frames(name: str, source: np.ndarray | Mapping[str, np.ndarray], inputs: Sequence[Input]) -> list[Frame]:
    arrays = dict(source) if isinstance(source, Mapping) else {"an array without a name": source}
    if len(inputs) == len(arrays) == 1:
        arrays = {inputs[0].name: next(iter(arrays.values()))}
    if missing := [target.name for target in inputs if target.name not in arrays]:
        raise Error(f"{name} has no array for the input '{missing[0]}'; it holds {', '.join(arrays)}")
    stacks = [_as_stack(name, np.asarray(arrays[target.name]), target) for target in inputs]
    count = max(map(len, stacks), default=1)
    if any(len(stack) not in (1, count) for stack in stacks):
        raise Error(f"the arrays in {name} hold different numbers of frames")

    def load(index: int) -> Feed:
        pairs = zip(inputs, stacks, strict=True)
        return {target.name: _converted(name, stack[index % len(stack)], target) for target, stack in pairs}

    return [Frame(name if count == 1 else f"{name}[{index}]", partial(load, index)) for index in range(count)]


def _as_stack(name: str, array: np.ndarray, target: Input) -> np.ndarray:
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
    raise Error(f"{name} has the shape {list(shape)}, which does not fit {target}")


def _converted(name: str, array: np.ndarray, target: Input) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise Error(f"{name} holds {array.dtype}, not real numbers")
    with np.errstate(invalid="ignore", over="ignore"):
        result = np.array(array, target.dtype, order="C")
    if target.dtype.kind != "f" and not np.array_equal(result, array):
        raise Error(f"{name} holds {array.dtype} values that do not fit {target}")
    return result

"""Finds the frames in images, lists of images and arrays. A frame is read only when it is used."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .._files import Error
from .._sampling import evenly_spaced
from .arrays import ARRAY_SUFFIXES, as_stack, converted, load_arrays
from .folders import STRAY, list_folder
from .image_files import has_image_suffix, is_image, pages, why_not_opened
from .image_lists import read_image_list
from .images import Fit, ImageReader, Picture, Preprocessing, changed_fields, image_axes
from .inputs import Input
from .notes import Notes, some_of
from .videos import Video, is_video

log = logging.getLogger(__name__)

Feed = dict[str, np.ndarray]
Source = str | os.PathLike[str] | np.ndarray | Mapping[str, np.ndarray]
Data = Source | Iterable[Source]


@dataclass(frozen=True)
class Frame:
    name: str
    load: Callable[[], Feed]
    pictures: Sequence[Picture] = ()  # along the batch axis; the last one is repeated to fill it
    fit: Callable[[Path, int | None], Fit] | None = None  # of a picture, in the first input


def find_frames(data: Data, inputs: Sequence[Input], rule: Preprocessing, stored: bool = False) -> list[Frame]:
    """A rule that is `stored` with the artifacts was not asked for, so it is no mistake if there are no images."""
    sources = [data] if isinstance(data, str | os.PathLike | np.ndarray | Mapping) else list(data)
    frames: list[Frame] = []
    pictures: list[Picture] = []
    notes = Notes()
    for number, source in enumerate(sources):
        if isinstance(source, np.ndarray | Mapping):
            frames += _array_frames(f"array {number}", source, inputs)
            continue
        if not isinstance(source, str | os.PathLike):
            raise Error(f"the data holds an object of the type {type(source).__name__}; give paths or NumPy arrays")
        if not Path(source).exists():
            raise Error(f"there is no file or folder {source}")
        for path in _usable_files(Path(source)) if Path(source).is_dir() else [Path(source)]:
            if path.suffix.lower() in ARRAY_SUFFIXES:
                frames += _array_frames(str(path), load_arrays(path), inputs)
            elif (
                len(inputs) == 1 and (intake := inputs[0].intake) and path.suffix.lower() == f".{intake.camera.format}"
            ):
                frames += raw_frames(path, inputs, [inputs[0].dtype], "check --frame-size")
            elif is_video(path):
                pictures += [Picture((path,), page=number) for number in range(Video(path).count)]
            elif is_image(path):
                pictures += _pages_of(path, notes)
            else:
                pictures += read_image_list(path, inputs)
    if frames and not stored and (flags := ", ".join(_flags_set(rule))):
        if not pictures:
            raise Error(f"the image flags ({flags}) are for images; arrays are fed as they are, so leave them out")
        arrays = some_of([frame.name for frame in frames])
        log.warning("the image flags (%s) apply to the images only; arrays are fed as they are: %s", flags, arrays)
    frames += picture_frames(pictures, inputs, [rule] * len(inputs), "--keep-values would keep the stored values")
    if not frames:
        raise Error(f"there are no images or arrays in {', '.join(map(str, sources)) or 'the data'}")
    return frames


def at_most(frames: Sequence[Frame], count: int | None) -> list[Frame]:
    """At most so many, taken evenly: neighbours in a folder or a video are alike."""
    if count is not None and count < 1:
        raise Error(f"the number of frames must be at least 1, but is {count}")
    if count is None or len(frames) <= count:
        return list(frames)
    log.warning("using %d of the %d frames; --frames sets the number", count, len(frames))
    return evenly_spaced(frames, count)


def picture_frames(
    pictures: Sequence[Picture],
    inputs: Sequence[Input],
    rules: Sequence[Preprocessing],
    deep_remedy: str = "rawDataInElementType = 2, or 6 for floats, would keep the stored values",
) -> list[Frame]:
    if not pictures:
        return []
    if not inputs or any(len(picture.paths) != len(inputs) for picture in pictures):
        raise Error(f"the model has {len(inputs)} inputs; give .npz files, or a list with an image for each on a line")
    size = image_axes(inputs[0])[0]
    for target in inputs:
        _limit_size(target, image_axes(target))
    notes = Notes()
    readers = [ImageReader(target, rule, notes, deep_remedy) for target, rule in zip(inputs, rules, strict=True)]

    def load(batch: Sequence[Picture]) -> Feed:
        full = [*batch, *[batch[-1]] * (size - len(batch))]
        return {
            target.name: reader.tensor([(picture.paths[index], picture.page) for picture in full])
            for index, (target, reader) in enumerate(zip(inputs, readers, strict=True))
        }

    batches = [pictures[start : start + size] for start in range(0, len(pictures), size)]
    return [Frame(batch[0].name, partial(load, batch), batch, readers[0].fit) for batch in batches]


def raw_frames(
    path: Path,
    inputs: Sequence[Input],
    stored_types: Sequence[np.dtype],
    remedy: str = "check the input sizes and rawDataInElementType",
) -> list[Frame]:
    """A file without a header: frame after frame, and in a frame one input after another."""
    shapes = [static_shape(target) for target in inputs]
    frame_type = np.dtype([("", dtype, shape) for dtype, shape in zip(stored_types, shapes, strict=True)])
    count, rest = divmod(path.stat().st_size, frame_type.itemsize)
    if rest or not count:
        parts = " and ".join(f"{list(shape)} {dtype}" for shape, dtype in zip(shapes, stored_types, strict=True))
        raise Error(
            f"{path} has {path.stat().st_size} bytes, but a frame of {parts} has {frame_type.itemsize}; {remedy}"
        )

    def load(index: int) -> Feed:
        record = np.fromfile(path, frame_type, 1, offset=index * frame_type.itemsize)[0]
        return {target.name: converted(str(path), record[i], target) for i, target in enumerate(inputs)}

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
    return path.suffix.lower() in ARRAY_SUFFIXES or is_image(path)


def _limit_size(target: Input, sizes: Iterable[int | None]) -> None:
    if target.is_too_large(sizes):
        raise Error(f"{target} is too large: a frame must be under 1 GB in float")


def _usable_files(folder: Path) -> list[Path]:
    listing, usable = list_folder(folder), []
    for path in listing.files:
        if holds_frames(path):
            usable.append(path)
        elif is_video(path):  # phones leave clips beside their photos
            listing.skipped["a video is read only if --data names it"].append(path)
        else:
            listing.skipped[why_not_opened(path) if has_image_suffix(path.name) else STRAY].append(path)
    for reason, paths in listing.skipped.items():
        names = sorted(str(path.relative_to(folder)) for path in paths)
        log.warning("skipped in %s: %s (%s)", folder, some_of(names), reason)
    return usable


def _pages_of(path: Path, notes: Notes) -> list[Picture]:
    numbers = pages(path, notes)
    if numbers == [0]:
        return [Picture((path,))]
    if len(numbers) > 1:
        notes.once("all pages", f"{path} has {len(numbers)} pages; each page of such a file is a frame")
    return [Picture((path,), page=number) for number in numbers]


def _flags_set(rule: Preprocessing) -> list[str]:
    """Arrays keep their values anyway."""
    return [f"--{name.replace('_', '-')}" for name in changed_fields(rule) if name != "keep_values"]


def _array_frames(name: str, source: np.ndarray | Mapping[str, np.ndarray], inputs: Sequence[Input]) -> list[Frame]:
    arrays = dict(source) if isinstance(source, Mapping) else {"an array without a name": source}
    if len(inputs) == len(arrays) == 1:
        arrays = {inputs[0].name: next(iter(arrays.values()))}
    if missing := [target.name for target in inputs if target.name not in arrays]:
        raise Error(f"{name} has no array for the input '{missing[0]}'; it holds {', '.join(arrays)}")
    stacks = [as_stack(name, np.asarray(arrays[target.name]), target) for target in inputs]
    count = max(map(len, stacks), default=1)
    if any(len(stack) not in (1, count) for stack in stacks):
        raise Error(f"the arrays in {name} hold different numbers of frames")

    def load(index: int) -> Feed:
        pairs = zip(inputs, stacks, strict=True)
        return {target.name: converted(name, stack[index % len(stack)], target) for target, stack in pairs}

    return [Frame(name if count == 1 else f"{name}[{index}]", partial(load, index)) for index in range(count)]

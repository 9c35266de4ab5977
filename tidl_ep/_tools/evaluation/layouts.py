"""Decides how to read a model's outputs: by their shapes and values, by a named layout, or by a user's decoder."""

import pkgutil
import runpy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._data.cameras import Size
from ..._data.labels.matching import Kind
from ..._files import Error
from .box_lists import TABLES, listed_readings
from .readings import Boxes, Example, Outputs, Reading, are_probabilities, are_whole
from .yolo_heads import yolo_readings

Decoder = Callable[[dict[str, np.ndarray], Size], Any]

LAYOUTS = {
    "classes": "a score for each class",
    "mask": "a class, or a score for each class, at each pixel",
    "yolox": "offsets in a grid's cells, objectness, class scores",
    "yolov5": "centre and size, objectness, class scores",
    "yolov8": "centre and size, class scores",
    "nx6": "rows of corners, score, class",
    "nx6-paddle": "rows of class, score, corners",
    "nx7": "rows of image, corners, class, score",
    "nx7-ssd": "rows of image, class, score, corners",
    "boxes": "corners with x first, beside scores and labels",
    "boxes-yx": "corners with y first, beside scores and labels",
    "ssd": "corners, beside a score for each class",
    "detr": "centre and size, beside logits that end in 'no object'",
    "detr-sigmoid": "centre and size, beside a logit for each class",
}
assert TABLES.keys() <= LAYOUTS.keys()


class AmbiguousLayoutError(Error):
    def __init__(self, shapes: str, choices: Sequence[str]) -> None:
        self.question = f"it is not clear how to read {shapes}"
        self.choices = {choice: LAYOUTS[choice.partition(":")[0]] for choice in choices}
        listed = "; ".join(f"{choice} ({meaning})" for choice, meaning in self.choices.items())
        super().__init__(f"{self.question}. Give --decoder, or --layout with one of: {listed}")


def choose_reading(examples: Sequence[Example], layout: str | None, kind: Kind | None) -> Reading:
    """`layout` may end in a colon and an output's name. `kind` is that of the labels."""
    name, _, output = (layout or "").partition(":")
    shapes = "the outputs " + ", ".join(f"'{key}' {list(value.shape)}" for key, value in examples[0].outputs.items())
    every = [*yolo_readings(examples), *listed_readings(examples), *_plain_readings(examples)]
    fitting = [x for x in every if name in ("", x.layout) and (not output or output in x.outputs)]
    if not fitting:
        raise Error(f"{shapes} do not fit {f'the layout {layout}' if layout else 'any known layout'}; give --decoder")
    if not (fitting := [reading for reading in fitting if kind in (None, reading.kind)]):
        raise Error(f"the labels hold {kind}, but {shapes} cannot be read as that; check --labels, or give --decoder")
    likely = [reading for reading in fitting if reading.likely]
    # A detector's scores or heads would also pass for classes or masks.
    choices = [reading for reading in likely if reading.kind == "boxes"] or likely or fitting
    if len(choices) == 1 and (likely or layout):
        return choices[0]
    counts = Counter(reading.layout for reading in fitting)
    raise AmbiguousLayoutError(shapes, [x.layout + f":{x.outputs[0]}" * (counts[x.layout] > 1) for x in choices])


def load_decoder(text: str) -> Decoder:
    """From FILE.py:FUNCTION or MODULE:FUNCTION."""
    place, _, name = (text if ":" in text else f"{text}:decode").rpartition(":")
    if place.endswith(".py") and not Path(place).is_file():
        raise Error(f"there is no file {place}")
    try:
        found = runpy.run_path(place).get(name) if place.endswith(".py") else pkgutil.resolve_name(f"{place}:{name}")
    except Exception as error:
        raise Error(f"cannot load the decoder {text}: {error!r}; --decoder takes FILE.py:FUNCTION") from error
    if not callable(found):
        raise Error(f"{place} has no function '{name}'; --decoder takes FILE.py:FUNCTION")
    return found


def decoder_reading(decoder: Decoder, examples: Sequence[Example]) -> Reading:
    def decoded(outputs: Outputs, size: Size) -> tuple[Kind, Any]:
        try:
            result = decoder(dict(outputs), size)
            return _understood(np.column_stack(result) if isinstance(result, tuple) else np.asarray(result))
        except Error:
            raise
        except Exception as error:
            raise Error(f"the decoder failed, when called with the outputs and (width, height): {error!r}") from error

    kind, first = decoded(*examples[0])

    def read(outputs: Outputs, size: Size) -> Any:
        other, result = decoded(outputs, size)
        if other != kind:
            raise Error(f"the decoder returned {kind} for one frame, and {other} for another")
        return result

    return Reading(
        "decoder", kind, read, len(first) if kind == "classes" or (np.ndim(first[0]) == 2 and kind == "mask") else None
    )


def _understood(result: np.ndarray) -> tuple[Kind, Any]:
    if result.dtype.kind in "biuf":
        if not result.size or (result.ndim == 2 and result.shape[1] == 6):
            rows = result.reshape(-1, 6).astype(np.float64)
            return "boxes", Boxes(rows[:, :4], rows[:, 4], np.rint(np.nan_to_num(rows[:, 5])).astype(np.int64))
        if result.squeeze().ndim == 1:
            return "classes", result.ravel()
        if (result.ndim == 3 and len(result) > 1) or (result.ndim == 2 and are_whole(result)):
            return "mask", result
    raise Error(
        f"the decoder returned {result.dtype} of the shape {list(result.shape)}; it must return a score for each "
        "class, a mask of class numbers, or rows of left, top, right, bottom, score and class"
    )


def _plain_readings(examples: Sequence[Example]) -> Iterator[Reading]:
    outputs, size = examples[0]
    for name, array in outputs.items():
        if array.size and sum(side > 1 for side in array.shape) <= 1:
            yield _classes(
                name, np.array([x.outputs[name].ravel() for x in examples if x.outputs[name].size == array.size])
            )
        elif array.size and 2 <= array.squeeze().ndim <= 3:
            yield _mask(name, array.squeeze(), size, examples)


def _classes(name: str, seen: np.ndarray) -> Reading:
    if (count := seen.shape[1]) > 1:
        return Reading("classes", "classes", lambda outputs, _: outputs[name].ravel(), count, outputs=[name])
    if seen.dtype.kind in "iu":  # the class itself
        return Reading("classes", "classes", lambda outputs, _: outputs[name].reshape(()), outputs=[name])
    edge = 0.5 if are_probabilities(seen) else 0

    def read(outputs: Outputs, _: Size) -> np.ndarray:
        return np.array([2 * edge - outputs[name].item(), outputs[name].item()])

    return Reading("classes", "classes", read, 2, likely=edge > 0, outputs=[name])


def _mask(name: str, first: np.ndarray, size: Size, examples: Sequence[Example]) -> Reading:
    def distortion(grid: tuple[int, ...]) -> float:
        return abs(np.log(grid[1] * size[1] / (grid[0] * size[0])))

    channels_last = first.ndim == 3 and distortion(first.shape[:2]) < distortion(first.shape[1:])
    likely = distortion(first.shape[:2] if channels_last else first.shape[-2:]) < 0.1
    if first.ndim == 3:
        axis = 2 * channels_last

        def planes(outputs: Outputs, _: Size) -> np.ndarray:
            return np.moveaxis(outputs[name].squeeze(), axis, 0)

        return Reading("mask", "mask", planes, first.shape[axis], likely, outputs=[name])
    seen = np.concatenate([example.outputs[name].ravel() for example in examples])
    if seen.dtype.kind != "f" or (are_whole(seen) and seen.max() > 1):
        return Reading("mask", "mask", lambda outputs, _: outputs[name].squeeze(), None, likely, outputs=[name])
    edge = 0.5 if are_probabilities(seen) else 0

    def sides(outputs: Outputs, _: Size) -> np.ndarray:
        plane = outputs[name].squeeze()
        return np.stack([np.full_like(plane, edge), plane])

    # Positive values beyond 1 are rather depths or brightness.
    return Reading("mask", "mask", sides, 2, likely and bool(edge or seen.min() < 0), outputs=[name])

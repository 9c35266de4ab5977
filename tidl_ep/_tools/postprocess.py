"""Reads classes, boxes and masks out of outputs that have a known form."""

import colorsys
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from .._data.frames import Frame
from .._data.images import ImageReader, Preprocessing
from .._data.inputs import Input
from .._data.notes import Notes
from .._files import Error, write_file

LEAST_SCORE = 0.3  # of a box that is shown, or taken for true
_COLOURS = np.array([colorsys.hsv_to_rgb(index * 0.618 % 1, 0.85, 255) for index in range(256)], np.uint8)


@dataclass(frozen=True)
class Classes:
    frame: str
    classes: list[int]  # the best first
    scores: list[float]
    label: int | None  # from the list of images


def top_classes(frame: Frame, output: np.ndarray, count: int) -> list[Classes]:
    """One result for each image of the batch."""
    rows = np.atleast_2d(output)
    if sum(size > 1 for size in rows.shape[1:]) != 1:
        raise Error(f"an output of shape {list(output.shape)} is not one score for each class")
    rows = rows.reshape(len(rows), -1).astype(np.float64)
    subjects = [(picture.name, picture.label) for picture in frame.pictures]
    results = []
    for (name, label), scores in zip(subjects or [(frame.name, None)] * len(rows), rows, strict=False):
        best = np.argsort(-scores, kind="stable")[:count]
        results.append(Classes(name, best.tolist(), np.nan_to_num(scores[best]).tolist(), label))
    return results


def write_overlays(frame: Frame, output: np.ndarray, target: Input, rule: Preprocessing, prefix: Path) -> list[Path]:
    """Tint each class but 0 on the picture that the model saw."""
    written = []
    for position, (path, image) in enumerate(_canvases(frame, target, rule, prefix)):
        classes = _mask(output, position) % len(_COLOURS)
        mask = np.asarray(Image.fromarray(classes.astype(np.uint8)).resize(image.size, Image.Resampling.NEAREST))
        _save(tinted(image, mask), path)
        written.append(path)
    return written


def tinted(image: Image.Image, mask: np.ndarray) -> Image.Image:
    pixels = np.asarray(image)
    return Image.fromarray(np.where(mask[..., None] > 0, pixels // 2 + _COLOURS[mask.astype(np.uint8)] // 2, pixels))


def write_boxes(
    frame: Frame, outputs: Sequence[np.ndarray], target: Input, rule: Preprocessing, prefix: Path
) -> list[Path]:
    canvases = list(_canvases(frame, target, rule, prefix))
    if len(canvases) > 1:
        raise Error("boxes are drawn for batches of one image only")
    path, image = canvases[0]
    draw_boxes(image, _detections(outputs, image.size))
    _save(image, path)
    return [path]


def draw_boxes(image: Image.Image, rows: np.ndarray, name_of: Callable[[int], str] = str) -> None:
    pen = ImageDraw.Draw(image)
    for left, top, right, bottom, score, label in rows:
        if score >= LEAST_SCORE and left <= right and top <= bottom:
            colour = tuple(_COLOURS[int(label) % len(_COLOURS)].tolist())
            pen.rectangle((left, top, right, bottom), outline=colour, width=2)
            pen.text((left + 3, top + 2), f"{name_of(int(label))}: {score:.2f}", fill=colour)


def _canvases(frame: Frame, target: Input, rule: Preprocessing, prefix: Path) -> Iterator[tuple[Path, Image.Image]]:
    if not frame.pictures:
        raise Error("results can be drawn on images only, and the data is not images")
    reader = ImageReader(target, rule, Notes(quiet=True))  # loading the frame gave the notes
    for position, picture in enumerate(frame.pictures):
        name = f"{prefix.name}{f'.{position}' if position else ''}_{picture.paths[0].stem[:100]}.png"
        image = visible(reader.pixels(picture.paths[0], picture.page))
        if target.intake:  # that was the camera's frame
            left, top, right, bottom = map(round, target.intake.window)
            image, resized = (
                Image.new("RGB", target.intake.size, (rule.pad_value,) * 3),
                image.resize((right - left, bottom - top)),
            )
            image.paste(resized, (left, top))
        yield prefix.with_name(name), image


def visible(pixels: np.ndarray) -> Image.Image:
    """Stored values have no white, so they are stretched over the screen's range."""
    colours = np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3))
    if colours.dtype != np.uint8:
        finite = np.nan_to_num(colours.astype(np.float64), posinf=0, neginf=0)
        colours = np.rint((finite - finite.min()) * 255 / (np.ptp(finite) or 1))
    return Image.fromarray(colours.astype(np.uint8))


def _mask(output: np.ndarray, position: int) -> np.ndarray:
    """Class numbers from class numbers, from one probability or logit, or from a score for each class."""
    planes = output[None] if output.ndim == 2 else output[position % len(output)] if output.ndim > 2 else output
    planes = planes[None] if planes.ndim == 2 else planes
    if planes.ndim == 3 and planes.shape[2] < min(planes.shape[:2]):
        planes = planes.transpose(2, 0, 1)
    if planes.ndim != 3 or min(planes.shape[1:]) < 2:
        raise Error(f"an output of shape {list(output.shape)} is not a mask")
    if len(planes) > 1:
        return planes.argmax(0)
    plane = np.nan_to_num(planes[0], posinf=0, neginf=0)
    if np.array_equal(plane, plane.astype(np.int64)):
        return plane.astype(np.int64)
    return (plane > (0.5 if plane.min() >= 0 else 0)).astype(np.int64)


def _detections(outputs: Sequence[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    """Rows of left, top, right, bottom, score and class, from the three forms that TI's detectors have."""
    widths = [output.shape[-1] if output.ndim > 1 else 0 for output in outputs]
    rows = outputs[0].reshape(-1, widths[0] or 1).astype(np.float64)
    columns = [output.ravel() for output in outputs[1:]]
    if all(len(column) == len(rows) for column in columns):
        form = widths[0], len(columns)
        if form == (4, 2):  # boxes from 0 to 1, classes, scores
            rows, columns = rows * (size * 2), columns[::-1]
        if form in ((6, 0), (5, 1), (4, 2)):
            return np.nan_to_num(np.column_stack([rows, *columns])).clip(-1e6, 1e6)
    raise Error(f"outputs of the shapes {[list(output.shape) for output in outputs]} are no known form of detections")


def _save(image: Image.Image, path: Path) -> None:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    write_file(path, buffer.getvalue())

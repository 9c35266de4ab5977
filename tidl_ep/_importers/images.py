"""Turns image files into a model's input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from .._files import Error
from .inputs import IMAGE_CHANNELS, Input

Resize = Literal["stretch", "crop", "pad"]
Size = tuple[int, int]  # width, height

MAX_SIDE = 16384
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF")
_PAD_GREY = 114  # what the YOLO family is trained with


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes a tensor: it is resized, and then each pixel from 0 to 255 becomes (pixel - mean) * scale.

    `mean` and `scale` have one number, or one for each channel in the model's order.
    `resize` is "stretch"; "crop", which keeps the aspect ratio and cuts the edges; or "pad", which keeps the whole
    image and fills the right or the bottom with grey.
    `resize_to` is a larger (width, height) to resize to, of which the centre is taken.
    `size` is the (width, height) for a model that leaves it open.
    """

    mean: Sequence[float] = (0.0,)
    scale: Sequence[float] = (1.0,)
    bgr: bool = False
    resize: Resize = "stretch"
    resize_to: Size | None = None
    size: Size | None = None

    def __post_init__(self) -> None:
        for name in ("mean", "scale"):
            numbers = np.ravel(getattr(self, name))
            if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
                raise Error(f"the {name} must be finite numbers, but is {getattr(self, name)!r}")
            object.__setattr__(self, name, tuple(numbers.tolist()))  # so that lists and arrays compare as tuples do
        for name, size in (("resize_to", self.resize_to), ("size", self.size)):
            if size is not None and np.shape(size) != (2,):
                raise Error(f"{name} must be a width and a height, but is {size!r}")


def is_image(path: Path) -> bool:
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except Image.DecompressionBombError:
        return True  # reading it says what is wrong
    except (OSError, ValueError):
        return False


def image_axes(target: Input) -> tuple[int, int, int | None, int | None]:
    """The batch size, channels, height and width of an input that takes images."""
    shape = target.shape or (1, 3, None, None)
    if len(shape) in (3, 4):
        channels, height, width = (shape[-1], *shape[-3:-1]) if target.channels_last else shape[-3:]
        if channels is None or channels in IMAGE_CHANNELS:
            return (shape[0] or 1) if len(shape) == 4 else 1, channels or 3, height, width
    raise Error(f"{target} does not take images; give its data as .npy or .npz files")


def fitted_image(path: Path, target: Input, rule: Preprocessing) -> Image.Image:
    """The picture that the model sees, before the mean and the scale."""
    _, channels, height, width = image_axes(target)
    with _opened(path) as stored:
        image = _in_mode(ImageOps.exif_transpose(stored), {1: "L", 3: "RGB", 4: "RGBA"}[channels])
    wanted = rule.size or image.size
    size = width or wanted[0], height or wanted[1]
    if rule.size and tuple(rule.size) != size:
        raise Error(f"the size {wanted[0]}x{wanted[1]} does not fit {target}")
    outer = rule.resize_to or size
    if outer[0] < size[0] or outer[1] < size[1]:
        raise Error(f"cannot crop {size[0]}x{size[1]} from an image that is resized to {outer[0]}x{outer[1]}")
    if not 0 < min(size) <= max(outer) <= MAX_SIDE:
        raise Error(f"{path}: a side must have 1 to {MAX_SIDE} pixels after resizing")
    left, top = (outer[0] - size[0]) // 2, (outer[1] - size[1]) // 2
    return _resized(image, outer, rule.resize).crop((left, top, left + size[0], top + size[1]))


def image_tensor(paths: Sequence[Path], target: Input, rule: Preprocessing) -> np.ndarray:
    """One batch, of one image for each path."""
    pixels = np.stack([np.atleast_3d(np.asarray(fitted_image(path, target, rule))) for path in paths])
    channels = pixels.shape[-1]
    if rule.bgr and channels >= 3:
        pixels = pixels[..., [2, 1, 0, 3][:channels]]
    for name, numbers in (("mean", rule.mean), ("scale", rule.scale)):
        if len(numbers) not in (1, channels):
            raise Error(f"the {name} has {len(numbers)} numbers, but {target} has {channels} channels")
    values = (pixels - np.asarray(rule.mean, np.float32)) * np.asarray(rule.scale, np.float32)
    if target.dtype.kind in "iu" and not np.array_equal(values, values.astype(np.int64).astype(target.dtype)):
        raise Error(f"{target} cannot hold the pixels after this mean and scale; does the model apply them itself?")
    batch = values if target.channels_last else values.transpose(0, 3, 1, 2)
    return np.ascontiguousarray(batch[0] if target.shape and len(target.shape) == 3 else batch, target.dtype)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Error(f"cannot read the image {path}: {error}") from error


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data and mode != "RGBA":  # whatever lies under transparent pixels must not show
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def _resized(image: Image.Image, size: Size, rule: Resize) -> Image.Image:
    method = Image.Resampling.BILINEAR
    match rule:
        case "stretch":
            return image.resize(size, method)
        case "crop":
            return ImageOps.fit(image, size, method)
        case "pad":
            factor = min(size[0] / image.width, size[1] / image.height)
            inner = max(1, round(image.width * factor)), max(1, round(image.height * factor))
            canvas = Image.new("RGB", size, (_PAD_GREY,) * 3).convert(image.mode)
            canvas.paste(image.resize(inner, method))
            return canvas
    raise Error(f"the resize rule '{rule}' is none of stretch, crop and pad")

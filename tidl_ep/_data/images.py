"""Turns image files into a model's input."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from .._files import Error
from . import deep_images
from .cameras import MAX_SIDE, Size, Window
from .image_files import ImageFiles, is_preview, pages, upright
from .inputs import IMAGE_CHANNELS, Input
from .notes import Notes
from .videos import Video, is_video

Resize = Literal["stretch", "crop", "pad", "pad-centre"]
_Colour = float | tuple[int, ...] | None

_LEAST_SHARE_IN_RANGE = 0.6  # of the pixel values, for a quantized input; [-1, 1] for [0, 1] gives a half
PAD_GREY = 114  # what the YOLO family is trained with


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes a tensor: it is resized, and then each pixel from 0 to 255 becomes (pixel - mean) * scale.

    `mean` and `scale` have one number, or one for each channel in the model's order.
    `resize` is "stretch"; "crop", which keeps the aspect ratio and cuts the edges; "pad", which keeps the whole
    image and fills the right or the bottom with the grey `pad_value`; or "pad-centre", which fills both sides.
    `resize_to` is a larger (width, height) to resize to, of which the centre is taken.
    `size` is the (width, height) for a model that leaves it open.
    `keep_values` takes the pixels of an image of more than 8 bits as they are stored, not as their top 8 bits.
    """

    mean: Sequence[float] = (0.0,)
    scale: Sequence[float] = (1.0,)
    bgr: bool = False
    resize: Resize = "stretch"
    resize_to: Size | None = None
    size: Size | None = None
    keep_values: bool = False
    pad_value: int = PAD_GREY

    def __post_init__(self) -> None:
        if not isinstance(self.pad_value, int) or not 0 <= self.pad_value <= 255:
            raise Error(f"the pad value must be a whole number from 0 to 255, but is {self.pad_value!r}")
        for name in ("mean", "scale"):
            numbers = np.ravel(getattr(self, name))
            if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
                raise Error(f"the {name} must be finite numbers, but is {getattr(self, name)!r}")
            object.__setattr__(self, name, tuple(numbers.tolist()))  # so that lists and arrays compare as tuples do
        for name, size in (("resize_to", self.resize_to), ("size", self.size)):
            if size is not None and np.shape(size) != (2,):
                raise Error(f"{name} must be a width and a height, but is {size!r}")
            object.__setattr__(self, name, None if size is None else tuple(np.ravel(size).tolist()))


def changed_fields(rule: Preprocessing) -> dict[str, Any]:
    return {name: value for name, value in vars(rule).items() if value != getattr(Preprocessing(), name)}


@dataclass(frozen=True)
class Picture:
    paths: tuple[Path, ...]  # one for each input of the model
    label: int | None = None
    page: int | None = None  # of a file whose pages are all read

    @property
    def name(self) -> str:
        return str(self.paths[0]) if self.page is None else f"{self.paths[0]}[{self.page}]"


@dataclass(frozen=True)
class Fit:
    """Where a whole image lies in the picture that the network sees. A crop makes it reach past the edges."""

    image: Size
    seen: Size
    window: Window


def image_axes(target: Input) -> tuple[int, int, int | None, int | None]:
    """The batch size, channels, height and width of an input that takes images."""
    shape = target.shape or (1, 3, None, None)
    if target.intake and (size := target.intake.camera.size):
        return shape[0] or 1, target.intake.camera.channels, size[1], size[0]
    if len(shape) in (3, 4):
        channels, height, width = (shape[-1], *shape[-3:-1]) if target.channels_last else shape[-3:]
        if channels is None or channels in IMAGE_CHANNELS:
            return (shape[0] or 1) if len(shape) == 4 else 1, channels or 3, height, width
    raise Error(f"{target} does not take images; give its data as .npy or .npz files")


class ImageReader:
    """Reads the images of one input. `remedy` says how this user can have a deep image's stored values."""

    def __init__(self, target: Input, rule: Preprocessing, notes: Notes, remedy: str = "") -> None:
        self._target, self._rule, self._notes, self._remedy = target, rule, notes, remedy
        _, self._channels, self._height, self._width = image_axes(target)
        self._files = ImageFiles()
        self._video: Video | None = None
        self._latest_size: Size = 0, 0
        self._sizes: dict[
            tuple[Path, int | None], Size
        ] = {}  # of the latest batch, which is not decoded again for them
        if target.intake and (fixed := changed_fields(rule).keys() - {"resize", "resize_to", "pad_value"}):
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in sorted(fixed))
            raise Error(f"{target} takes a camera's frames, and the model prepares them itself; leave out {flags}")

    def tensor(self, images: Sequence[tuple[Path, int | None]]) -> np.ndarray:
        """One batch, from a path and a page for each image."""
        target, arrays, self._sizes = self._target, [], {}
        for path, page in images:
            pixels = self.pixels(path, page)
            arrays.append(target.intake.camera.frame_of(pixels) if target.intake else self._normalized(path, pixels))
            self._sizes[path, page] = self._latest_size
        if target.intake:
            return np.stack(arrays)
        if len({array.shape for array in arrays}) > 1:
            raise Error(f"the images in the batch of {images[0][0]} differ in size; give one with --size")
        values = np.stack(arrays)
        batch = values if target.channels_last else values.transpose(0, 3, 1, 2)
        return np.ascontiguousarray(batch[0] if target.shape and len(target.shape) == 3 else batch, target.dtype)

    def pixels(self, path: Path, page: int | None) -> np.ndarray:
        """The picture that the model sees, before the mean and the scale: uint8, or float32 for stored values."""
        if is_video(path):
            return self._eight_bit_pixels(path, self._video_frame(path, page))
        with self._files.opened(path, page) as image:
            self._note_parts_left_out(path, page, image)
            deep_images.mend_tiff(path, image)
            deep = deep_images.is_deep(path, image)
            if deep and (self._rule.keep_values or image.mode == "F"):
                return self._stored_pixels(path, image)
            decoded = upright(image)
            narrowed = deep_images.top_bits(decoded)
            if deep and (loss := deep_images.what_is_lost(decoded, narrowed)):
                self._notes.once("narrowed", f"{path} {loss}. For this and any image like it, {self._remedy}")
            return self._eight_bit_pixels(path, narrowed)

    def fit(self, path: Path, page: int | None) -> Fit:
        image = self._sizes.get((path, page)) or self._upright_size(path, page)
        size = self._size_for(path, image)
        window = window_of(image, size, self._rule)
        if (intake := self._target.intake) is None:
            return Fit(image, size, window)
        start, end = np.reshape(intake.window, (2, 2))
        left, top, right, bottom = (start + np.reshape(window, (2, 2)) * (end - start) / size).ravel().tolist()
        return Fit(image, intake.size, (left, top, right, bottom))

    def _upright_size(self, path: Path, page: int | None) -> Size:
        if is_video(path):
            return self._video_frame(path, page).size
        with self._files.opened(path, page) as image:
            return image.size if image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else upright(image).size

    def _video_frame(self, path: Path, page: int | None) -> Image.Image:
        if self._video is None or self._video.path != path:
            self._video = Video(path)
        return self._video.frame(page or 0)

    def _eight_bit_pixels(self, path: Path, image: Image.Image) -> np.ndarray:
        mode = {1: "L", 3: "RGB", 4: "RGBA"}[self._channels]
        grey = Image.new("RGB", (1, 1), (self._rule.pad_value,) * 3).convert(mode).getpixel((0, 0))
        return np.atleast_3d(self._fitted(path, _in_mode(image, mode), grey))

    def _note_parts_left_out(self, path: Path, page: int | None, image: ImageFile.ImageFile) -> None:
        if page is None and getattr(image, "is_animated", False) and len(pages(path, Notes(quiet=True))) > 1:
            self._notes.once("pages", f"only the first page of {path} is read, as of any file that a list names")
        if is_preview(image):
            self._notes.once("preview", f"only the preview in {path} can be read; convert such files to PNG")

    def _stored_pixels(self, path: Path, image: ImageFile.ImageFile) -> np.ndarray:
        values = deep_images.stored_values(path, image, self._channels)
        low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        if not self._rule.keep_values and not (low >= 0 and 127 < high <= 255):
            held = f"{path} holds floats from {low:g} to {high:g}"
            self._notes.once("floats", f"{held}; such images are read as stored, so choose the mean and scale for that")
        # No value is mid-grey on an unknown scale, and zero is how depth maps say "nothing here".
        return np.dstack([self._fitted(path, Image.fromarray(plane), 0) for plane in values.transpose(2, 0, 1)])

    def _size_for(self, path: Path, image: Size) -> Size:
        rule = self._rule
        wanted = rule.size or image
        size = self._width or wanted[0], self._height or wanted[1]
        if rule.size and tuple(rule.size) != size:
            raise Error(f"the size {wanted[0]}x{wanted[1]} does not fit {self._target}")
        outer = rule.resize_to or size
        if outer[0] < size[0] or outer[1] < size[1]:
            raise Error(f"cannot crop {size[0]}x{size[1]} from an image that is resized to {outer[0]}x{outer[1]}")
        if not 0 < min(size) <= max(outer) <= MAX_SIDE:
            raise Error(f"{path}: a side must have 1 to {MAX_SIDE} pixels after resizing; choose a size with --size")
        if self._target.is_too_large((*size, self._channels)):
            raise Error(f"{path} at {size[0]}x{size[1]} is too large: a frame must be under 1 GB in float; use --size")
        return size

    def _fitted(self, path: Path, image: Image.Image, padding: _Colour) -> np.ndarray:
        rule, size = self._rule, self._size_for(path, image.size)
        self._latest_size = image.size
        outer = rule.resize_to or size
        left, top = (outer[0] - size[0]) // 2, (outer[1] - size[1]) // 2
        resized = _resized(image, outer, rule.resize, padding)
        return np.asarray(resized.crop((left, top, left + size[0], top + size[1])))

    def _normalized(self, path: Path, pixels: np.ndarray) -> np.ndarray:
        target, rule, channels = self._target, self._rule, self._channels
        if rule.bgr and channels >= 3:
            pixels = pixels[..., [2, 1, 0, 3][:channels]]
        for name, numbers in (("mean", rule.mean), ("scale", rule.scale)):
            if len(numbers) not in (1, channels):
                raise Error(f"the {name} has {len(numbers)} numbers, but {target} has {channels} channels")
        with np.errstate(invalid="ignore", over="ignore"):
            values = (pixels - np.asarray(rule.mean, np.float32)) * np.asarray(rule.scale, np.float32)
            if target.dtype.kind in "iu" and pixels.dtype == np.uint8:
                values = self._codes(values)
            if target.dtype.kind in "iu":
                # Resizing leaves fractions in stored values. A picture from 0 to 1 would not survive rounding.
                values = np.rint(values) if pixels.dtype.kind == "f" and np.abs(values).max() > 1 else values
                fits = np.array_equal(values, values.astype(np.int64).astype(target.dtype))
            else:
                fits = np.array_equal(np.isfinite(values.astype(target.dtype, copy=False)), np.isfinite(pixels))
        if not fits:
            raise Error(
                f"{target} cannot hold the pixels of {path}, which run from {values.min():g} to {values.max():g} after "
                "this mean and scale; change those, or leave them out if the model applies them itself"
            )
        return values

    def _codes(self, values: np.ndarray) -> np.ndarray:
        """For an integer input. The choice rests on all of 0 to 255, so that every image is treated alike."""
        target, rule, limits = self._target, self._rule, np.iinfo(self._target.dtype)
        if target.dtype == np.int8 and set(rule.mean) == {0} and set(rule.scale) == {1}:
            return values - 128
        possible = (np.arange(256)[:, None] - np.asarray(rule.mean)) * np.asarray(rule.scale)
        if target.code_format is None or np.array_equal(possible, np.rint(possible).clip(limits.min, limits.max)):
            return values
        scale, zero_point = target.code_format
        low, high = ((end - zero_point) * scale for end in (limits.min, limits.max))
        if np.mean((low - scale <= possible) & (possible <= high + scale)) < _LEAST_SHARE_IN_RANGE:
            raise Error(
                f"{target} stands for {low:g} to {high:g}, but this mean and scale give {possible.min():g} to "
                f"{possible.max():g}; change those, or leave them out to feed the pixels as its integers"
            )
        return (np.rint(values / np.float32(scale)) + zero_point).clip(limits.min, limits.max)


def window_of(image: Size, size: Size, rule: Preprocessing) -> Window:
    """Where the rule puts a whole image in a picture of that size."""
    outer = rule.resize_to or size
    left, top = -((outer[0] - size[0]) // 2), -((outer[1] - size[1]) // 2)
    if rule.resize == "crop":
        factor = max(outer[0] / image[0], outer[1] / image[1])
        x, y = (image[0] * factor - outer[0]) / 2, (image[1] * factor - outer[1]) / 2
        return left - x, top - y, left + outer[0] + x, top + outer[1] + y
    (x, y), (width, height) = ((0, 0), outer) if rule.resize == "stretch" else _shrunk(image, outer, rule.resize)
    return left + x, top + y, left + x + width, top + y + height


def _shrunk(image: Size, size: Size, rule: Resize) -> tuple[Size, Size]:
    """The corner and the size of an image that is padded."""
    factor = min(size[0] / image[0], size[1] / image[1])
    width, height = max(1, round(image[0] * factor)), max(1, round(image[1] * factor))
    corner = ((size[0] - width) // 2, (size[1] - height) // 2) if rule == "pad-centre" else (0, 0)
    return corner, (width, height)


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    if image.has_transparency_data and mode != "RGBA":  # whatever lies under transparent pixels must not show
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _resized(image: Image.Image, size: Size, rule: Resize, padding: _Colour) -> Image.Image:
    method = Image.Resampling.BILINEAR
    match rule:
        case "stretch":
            return image.resize(size, method)
        case "crop":
            return ImageOps.fit(image, size, method)
        case "pad" | "pad-centre":
            canvas, (corner, inner) = Image.new(image.mode, size, padding), _shrunk(image.size, size, rule)
            canvas.paste(image.resize(inner, method), corner)
            return canvas
    raise Error(f"the resize rule '{rule}' is none of stretch, crop, pad and pad-centre")

"""Images of more than 8 bits: the values that they store, which Pillow may narrow or rescale, and their top 8 bits."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin

from .._files import Error
from .image_files import opened, upright

_WHITE = 65535
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # Pillow's, for 8 bits
_HEADER_BYTES = 1 << 20
_TIFF_UNSIGNED, _TIFF_PLANES = (1,), 2
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def mend_tiff(path: Path, image: ImageFile.ImageFile) -> None:
    """Two kinds of deep TIFF would come out of Pillow as noise. To be called before the image is decoded."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return
    tile = image.tile[0]
    if tile.codec_name == "raw" and _has_planes(image) and _tiff_bits(image) > 8 and not _is_wide_grey(image):
        raise Error(f"{path} has a plane of 16 bits for each colour, which Pillow misreads; save it as PNG or .npy")
    if tile.codec_name == "libtiff" and (layout := _layout(tile.args)) in ("I;16BS", "I;32BS", "F;32BF"):
        _set_layout(image, layout.replace("B", "N"))  # libtiff has swapped the bytes already


def is_deep(path: Path, image: ImageFile.ImageFile) -> bool:
    """To be asked before the image is decoded."""
    if _is_wide_grey(image):
        return True
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return _tiff_bits(image) > 8
    if image.format == "PPM":
        return _netpbm_white(image) > 255
    if image.format == "JPEG2000":
        return _jpeg2000_depth(path)[0] > 8
    if image.format == "AVIF":
        return _header_byte(path, b"pixi", 9) > 8
    return any(re.search(";16[BLN]|SGI16", str(tile)) for tile in image.tile)


def top_bits(image: Image.Image) -> Image.Image:
    """Pillow narrows colour like this by itself, but would clip grey at 255."""
    if not _is_wide_grey(image):
        return image
    return Image.fromarray((_samples(image).clip(0, _WHITE) >> 8).astype(np.uint8))


def what_is_lost(image: Image.Image, narrowed: Image.Image) -> str | None:
    """A phrase, if the top 8 bits are a poor picture of the file."""
    held = ""
    if _is_wide_grey(image):
        values = _samples(image)
        held = f"holds values from {values.min()} to {values.max()}"
        if values.min() < 0 or values.max() > _WHITE:
            return f"{held}, which are clipped to 0 to {_WHITE} and divided by 256"
    counts = np.reshape(narrowed.histogram(), (-1, 256))
    levels = np.flatnonzero(counts[: -1 if narrowed.mode.endswith("A") else None].any(axis=0))
    inner = levels[(levels > 0) & (levels < 255)]  # sensors mark holes with the two ends
    if np.ptp(inner) >= 127 if inner.size else levels[-1] == 255:
        return None
    low, high = (inner if inner.size and levels[-1] == 255 else levels)[[0, -1]]
    return f"{held or 'has more than 8 bits'}; its top 8 bits are read, and they span only {low} to {high} of 255"


def stored_values(path: Path, image: ImageFile.ImageFile, channels: int) -> np.ndarray:
    """Height, width and so many channels of float32, on the file's own scale."""
    white = 1 if image.mode == "F" else _netpbm_white(image) if image.format == "PPM" else _WHITE
    values = np.atleast_3d(_grey(path, image) if _is_wide_grey(image) else _colour(path, image)).astype(np.float32)
    colour, alpha = (values[..., :3], values[..., 3:]) if values.shape[2] > 2 else (values[..., :1], values[..., 1:])
    if alpha.size and channels != 4:
        colour = (colour * (alpha / white) + (white - alpha)).astype(np.float32)
    if channels == 1:
        return colour if colour.shape[2] == 1 else colour @ _LUMA[:, None]
    colour = np.broadcast_to(colour, (*colour.shape[:2], 3))
    if channels == 3:
        return colour
    return np.dstack([colour, alpha if alpha.size else np.full_like(values[..., :1], white)])


def _is_wide_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _grey(path: Path, image: ImageFile.ImageFile) -> np.ndarray:
    white = _netpbm_white(image) if image.format == "PPM" else _WHITE
    values = _samples(upright(image))
    if image.mode == "F":
        return values
    if white != _WHITE:  # Pillow stretches this format, and the next, to 16 bits
        return np.rint(values * (white / _WHITE))
    if image.format == "JPEG2000":
        bits, signed = _jpeg2000_depth(path)
        if bits > 16:
            raise _out_of_reach(path)
        return (values.astype(np.int32) >> (16 - bits)) - (signed << (bits - 1))
    return values


def _samples(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.mode == "I":  # which Pillow takes for signed
        unsigned = image.tag_v2.get(TiffImagePlugin.SAMPLEFORMAT, _TIFF_UNSIGNED) == _TIFF_UNSIGNED
        return values.view(np.uint32) if unsigned else values
    return values


def _colour(path: Path, image: ImageFile.ImageFile) -> np.ndarray:
    """Pillow keeps the high byte of each sample. Told the opposite byte order, it keeps the low one."""
    codec, layout = image.tile[0].codec_name, _layout(image.tile[0].args)
    if codec == "ppm" and image.mode == "RGB":
        samples = np.fromfile(path, ">u2", 3 * image.width * image.height, offset=image.tile[0].offset)
        return samples.reshape(image.height, image.width, 3)
    # A later frame of a PNG is drawn over the earlier ones.
    whole = not _has_planes(image) if image.format == "TIFF" else image.format == "PNG" and image.tell() == 0
    if whole and layout == "LA;16B":  # four bytes, which can be had as they are
        return _decoded_as(path, 0, "RGBA").view(">u2")
    if not whole or not re.fullmatch("RGB[AX]?;16[BLN]", layout):
        raise _out_of_reach(path)
    low = _decoded_as(path, image.tell(), layout[:-1] + _OTHER_BYTE_ORDER[layout[-1]])
    return np.asarray(upright(image)).astype(np.uint16) << 8 | low


def _decoded_as(path: Path, page: int, layout: str) -> np.ndarray:
    with opened(path) as image:
        image.seek(page)
        _set_layout(image, layout)
        return np.asarray(upright(image))


def _set_layout(image: ImageFile.ImageFile, layout: str) -> None:
    image.tile = [
        tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout) for tile in image.tile
    ]


def _layout(decoder_arguments: Any) -> str:
    return str(decoder_arguments[0] if isinstance(decoder_arguments, tuple) else decoder_arguments)


def _out_of_reach(path: Path) -> Error:
    return Error(f"Pillow cannot read all the bits of {path}, so its values cannot be kept; save it as PNG or .npy")


def _tiff_bits(image: TiffImagePlugin.TiffImageFile) -> int:
    return max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,)))


def _has_planes(image: Image.Image) -> bool:
    tags = getattr(image, "tag_v2", {})
    return tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == _TIFF_PLANES


def _netpbm_white(image: ImageFile.ImageFile) -> int:
    tile = image.tile[0]
    if tile.codec_name != "raw" and isinstance(tile.args, tuple):
        return int(tile.args[-1])
    return _WHITE if _is_wide_grey(image) else 255


def _jpeg2000_depth(path: Path) -> tuple[int, int]:
    """The first channel's bits, and 1 if it is signed."""
    depth = _header_byte(path, b"\xff\x4f\xff\x51", 42)
    return (depth & 0x7F) + 1, depth >> 7


def _header_byte(path: Path, marker: bytes, distance: int) -> int:
    """For a depth that Pillow reads but does not tell. Zero if the marker is not found."""
    with path.open("rb") as file:
        _, found, rest = file.read(_HEADER_BYTES).partition(marker)
    return int.from_bytes((found + rest)[distance : distance + 1])

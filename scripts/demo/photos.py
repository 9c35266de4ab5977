"""Finds the demo's photos, and crops them to the network's input."""

from importlib.resources import files
from pathlib import Path

import numpy as np
from networks import SIDE
from PIL import Image, ImageOps

MAX_PHOTOS = 32
BUNDLED = ("chelsea.png", "coffee.png", "astronaut.png", "rocket.jpg", "motorcycle_left.png", "camera.png", "coins.png")
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def load_photos(folder: Path | None) -> dict[str, Image.Image]:
    """The first photos in the folder, or else those that scikit-image ships."""
    bundled = Path(str(files("skimage") / "data"))
    photos = {}
    for path in sorted(folder.iterdir()) if folder else [bundled / name for name in BUNDLED]:
        try:
            with Image.open(path) as image:
                photos[path.name] = ImageOps.exif_transpose(image).convert("RGB")
        except (OSError, Image.DecompressionBombError):
            print(f"Skipping {path.name}: it is not a readable photo")
        if len(photos) == MAX_PHOTOS:
            break
    return photos


def centre_crop(photo: Image.Image) -> np.ndarray:
    return _crop(photo, 0.95, 0.5, 0.5)


def random_crop(photo: Image.Image, random: np.random.Generator) -> np.ndarray:
    """Mirrored, so that no calibration frame equals one on which the demo reports."""
    return _crop(ImageOps.mirror(photo), random.uniform(0.6, 1), random.random(), random.random())


def _crop(photo: Image.Image, share: float, across: float, down: float) -> np.ndarray:
    side = share * min(photo.size)
    left, top = across * (photo.width - side), down * (photo.height - side)
    square = photo.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    pixels = (np.asarray(square, np.float32) / 255 - MEAN) / DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])

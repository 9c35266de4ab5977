"""Makes, from photographs, the scenes that every camera meets and few calibration sets hold."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from .subgraph import Feed

CHANNEL_COUNTS = (1, 3, 4)
SMALLEST_SIDE = 16
SMOOTHNESS = 0.5  # the correlation of neighbouring pixels, which is above 0.9 in photographs and 0 in noise
SMOOTH_SIDE = 1024  # of the middle part, in which that is measured

Scene = Callable[[np.ndarray], np.ndarray]  # maps brightness, from 0 to 1
SCENES: dict[str, Scene] = {
    "night": lambda light: light / 25,
    "covered lens": lambda light: light * 0,
    "fog": lambda light: 0.65 + light / 8,
    "glare": lambda light: np.minimum(0.3 + 2.5 * light, 1),
}


def hard_scenes(feeds: Sequence[Feed], names: Iterable[str]) -> Iterator[Feed]:
    """Copies of some frames in which those of the named tensors that hold photographs show such a scene."""
    levels = {name: found for name in names if (found := black_and_white([feed[name] for feed in feeds]))}
    for index, scene in enumerate(SCENES.values() if levels else ()):
        feed = feeds[index * len(feeds) // len(SCENES)]
        yield feed | {name: _shown(feed[name], scene, *ends) for name, ends in levels.items()}


def _shown(image: np.ndarray, scene: Scene, black: np.ndarray, white: np.ndarray) -> np.ndarray:
    light = scene((image - black) / np.where(white > black, white - black, 1))
    np.rint(np.multiply(light, 255, out=light), out=light)
    light /= 255
    light *= white - black
    light += black
    return (light if image.dtype.kind == "f" else np.rint(light)).astype(image.dtype, copy=False)


def black_and_white(images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """For each channel, if these are photographs."""
    images = [image for image in images if image.size]
    if not images or images[0].dtype not in (np.float32, np.uint8, np.int8) or images[0].ndim not in (3, 4):
        return None
    rank = images[0].ndim
    for channel, plane in ((rank - 3, (rank - 2, rank - 1)), (rank - 1, (rank - 3, rank - 2))):
        if {image.shape[channel] for image in images} not in ({count} for count in CHANNEL_COUNTS):
            continue
        if any(min(image.shape[axis] for axis in plane) < SMALLEST_SIDE for image in images):
            continue
        others = tuple(axis for axis in range(rank) if axis != channel)
        black = np.min([image.min(others, keepdims=True) for image in images], axis=0).astype(np.float32)
        white = np.max([image.max(others, keepdims=True) for image in images], axis=0).astype(np.float32)
        if np.isfinite(white - black).all() and all(_is_smooth(images, axis, plane) for axis in plane):
            return black, white
    return None


def _is_smooth(images: Sequence[np.ndarray], axis: int, plane: tuple[int, int]) -> bool:
    some = [_middle(image).astype(np.float32) for image in images[:4]]
    change = sum(float(np.mean(np.diff(image, axis=axis) ** 2)) for image in some)
    return change < 2 * (1 - SMOOTHNESS) * sum(float(image.var(plane).mean()) for image in some)


def _middle(image: np.ndarray) -> np.ndarray:
    return image[tuple(slice(max(size - SMOOTH_SIDE, 0) // 2, (size + SMOOTH_SIDE) // 2) for size in image.shape)]

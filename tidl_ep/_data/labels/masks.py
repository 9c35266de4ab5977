"""Reads masks: images whose pixels are class numbers."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..._files import Error
from ..image_files import opened, upright
from .matching import Labels, Matcher, Subjects

IGNORED = -1
_ENDING = re.compile(r"[_.-](masks?|seg(mentation)?|labels?|gt|anno(tation)?|gtFine_label(Train)?Ids)$", re.IGNORECASE)


def mask_labels(folder: Path, files: Sequence[Path], subjects: Subjects) -> Labels:
    """A mask has its image's name, perhaps with an ending such as _mask."""
    if any(path.stem.endswith("_labelTrainIds") for path in files):  # Cityscapes keeps both numberings together
        files = [path for path in files if not path.stem.endswith("_labelIds")]
    matcher = Matcher(subjects, ending="_leftImg8bit")
    names = ((str(path.with_suffix("")), path) for path in files)
    entries = ((name if matcher.closeness(name) else _ENDING.sub("", name), path) for name, path in names)
    return Labels("mask", matcher.match(entries, folder))


def read_mask(path: Path, two_classes: bool) -> np.ndarray:
    """White is IGNORED, except in a black and white mask for a model of two classes."""
    with opened(path) as file:
        image = upright(file)
        values, has_palette = np.asarray(image), image.mode == "P"
    if values.ndim == 3:
        if values.shape[2] > 2 and (values[..., 1:3] != values[..., :1]).any():
            raise Error(f"the mask {path} is in colour; save its class numbers as grey levels, or with a palette")
        values = values[..., 0]
    white = 255 if values.itemsize == 1 else 65535
    numbers = np.nan_to_num(values).clip(IGNORED, white).astype(np.int32)
    if two_classes and not has_palette and (numbers > white // 2).any():
        has_ones, has_greys = (numbers == 1).any(), ((numbers > 1) & (numbers < white)).any()
        if has_greys or not has_ones:
            return (numbers > white // 2).astype(np.int32)
    numbers[numbers == white] = IGNORED
    return numbers

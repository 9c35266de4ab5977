"""Tells what kind of labels a user has named, and reads them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..._files import Error
from ..arrays import ARRAY_SUFFIXES, load_arrays
from ..folders import list_folder
from ..image_files import has_image_suffix
from .boxes import coco_labels, voc_labels, yolo_labels
from .masks import mask_labels
from .matching import Key, Labels, Matcher, Subjects
from .tables import class_labels, key_of, labels_in_order, read_class_table, read_json

LabelSource = str | os.PathLike[str] | Sequence[int] | Sequence[str] | np.ndarray | Mapping[str, int | str]


def read_labels(source: LabelSource, subjects: Subjects) -> Labels:
    if not isinstance(source, str | os.PathLike):
        return _given_classes(source, subjects, "the labels")
    path = Path(source)
    if not path.exists():
        raise Error(f"there is no file or folder {path}")
    if path.is_dir():
        labels = _read_folder(path, subjects)
    elif path.suffix.lower() == ".json":
        content = read_json(path)
        is_coco = isinstance(content, dict) and ("annotations" in content or "images" in content)
        labels = coco_labels(path, content, subjects) if is_coco else _given_classes(content, subjects, path)
    elif path.suffix.lower() in ARRAY_SUFFIXES:
        arrays = load_arrays(path)
        only = next(iter(arrays.values())) if isinstance(arrays, dict) and len(arrays) == 1 else arrays
        labels = _given_classes(only, subjects, path)
    else:
        labels = read_class_table(path, subjects)
    if not labels.truths:
        raise Error(
            f"{path} has a label for none of the data's images; it may be class folders, a list of classes, COCO's "
            "JSON, or a folder of YOLO's .txt, VOC's .xml or masks that bear the images' names"
        )
    return labels


def listed_classes(subjects: Subjects) -> Labels | None:
    """Those that a list of images gave."""
    truths: dict[int, Key] = {i: x.label for i, x in enumerate(subjects) if x and x.label is not None}
    return class_labels(truths) if truths else None


def folder_classes(root: Path, subjects: Subjects) -> Labels:
    """Each subfolder is a class. Those without images take up a number too."""
    folders = sorted(path.name for path in root.iterdir() if path.is_dir() and not path.name.startswith("."))
    truths = {}
    for position, picture in enumerate(subjects):
        for locate in (Path.absolute, Path.resolve) if picture else ():
            assert picture is not None
            if (path := locate(picture.paths[0])).parent != locate(root) and path.is_relative_to(locate(root)):
                truths[position] = path.relative_to(locate(root)).parts[0]
                break
    keys: dict[str, Key] = {name: name for name in folders}
    if all(name.isascii() and name.isdigit() for name in folders):
        keys = {name: int(name) for name in folders}
    known = {position: keys[name] for position, name in truths.items() if name in keys}
    order = list(keys.values())
    return Labels("classes", known, order, {key: name for name, key in keys.items()}, order)


def _read_folder(folder: Path, subjects: Subjects) -> Labels:
    files, matcher = list_folder(folder).files, Matcher(subjects)

    def matched(suffix: str) -> dict[int, Path]:
        named = ((str(path.with_suffix("")), path) for path in files if path.suffix.lower() == suffix)
        return matcher.match(named, folder)

    if texts := matched(".txt"):
        return yolo_labels(folder, texts, subjects)
    if documents := matched(".xml"):
        return voc_labels(documents)
    if (classes := folder_classes(folder, subjects)).truths:
        return classes
    own = {picture.paths[0].resolve() for picture in subjects if picture}
    masks = [path for path in files if has_image_suffix(path.name) and path.resolve() not in own]
    if not masks and len(jsons := [path for path in files if path.suffix.lower() == ".json"]) == 1:
        return read_labels(jsons[0], subjects)
    return mask_labels(folder, masks, subjects)


def _given_classes(content: object, subjects: Subjects, source: object) -> Labels:
    if isinstance(content, np.ndarray) and content.ndim and content.size == len(content):
        content = content.ravel().tolist()
    values = list(content.values()) if isinstance(content, Mapping) else content
    if not isinstance(values, Sequence) or not all(isinstance(x, int | float | str | np.number) for x in values):
        raise Error(f"{source} must hold one class for each frame, or classes by the images' names")
    if not isinstance(content, Mapping):
        return labels_in_order(values, subjects, source)
    entries = [(str(name), key_of(value)) for name, value in content.items()]
    return class_labels(Matcher(subjects).match(entries, source), [key for _, key in entries])

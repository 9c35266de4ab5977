"""Reads labelled boxes: COCO's JSON, and folders of YOLO's text files or Pascal VOC's XML."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..._files import Error, read_text
from ..cameras import Window
from .matching import Key, Labels, Matcher, Subjects
from .tables import key_of, read_class_names

_NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels")


@dataclass
class Objects:
    """Those of one image."""

    extent: tuple[float, float] | None  # the width and height that the corners refer to; None is the image's
    corners: list[Window] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)
    crowds: list[bool] = field(default_factory=list)  # finding these neither helps nor harms

    def add(self, corners: Sequence[float], key: Key, crowd: bool = False) -> None:
        left, top, right, bottom = corners
        if not all(map(math.isfinite, corners)) or right < left or bottom < top:
            raise ValueError("a box has a size that is negative or not finite")
        self.corners.append((left, top, right, bottom))
        self.keys.append(key)
        self.crowds.append(crowd)


def coco_labels(path: Path, content: dict[str, Any], subjects: Subjects) -> Labels:
    try:
        objects: dict[Key, Objects] = {}
        entries = []
        for image in content["images"]:
            name = image.get("file_name") or image["coco_url"]
            objects[key_of(image["id"])] = found = Objects(_extent(image.get("width"), image.get("height")))
            entries.append((str(name), found))
        for note in content["annotations"]:
            x, y, width, height = map(float, note["bbox"])
            if (owner := objects.get(key_of(note["image_id"]))) is not None:
                crowd = key_of(note.get("iscrowd") or 0) != 0
                owner.add((x, y, x + width, y + height), int(note["category_id"]), crowd)
        names: dict[Key, str] = {int(x["id"]): str(x.get("name", x["id"])) for x in content.get("categories", ())}
    except KeyError as error:
        raise Error(f"{path} is not COCO's format for boxes: an entry lacks {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise Error(f"{path} is not COCO's format for boxes: {error}") from error
    used = sorted({key for found in objects.values() for key in found.keys}, key=int)
    return Labels("boxes", Matcher(subjects).match(entries, path), used, names, sorted({*names, *used}, key=int))


def yolo_labels(folder: Path, files: dict[int, Path], subjects: Subjects) -> Labels:
    """An image without a file has no objects."""
    truths: dict[int, Objects] = defaultdict(lambda: Objects((1, 1)))
    for position, path in files.items():
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                try:
                    truths[position].add(*_yolo_box(line))
                except ValueError as error:
                    raise Error(
                        f"{path}, line {number}: expected a class number, then the centre's x and y, the width and "
                        f"the height as fractions of the image, but got '{line.strip()[:80]}'"
                    ) from error
    listed = next((folder / name for name in _NAME_FILES if (folder / name).is_file()), None)
    names: dict[Key, str] = dict(read_class_names(listed).items()) if listed else {}
    keys = sorted({key for found in truths.values() for key in found.keys}, key=int)
    return Labels("boxes", {position: truths[position] for position in range(len(subjects))}, keys, names)


def voc_labels(files: dict[int, Path]) -> Labels:
    truths = {position: _voc_objects(path) for position, path in files.items()}
    keys = sorted({key for found in truths.values() for key in found.keys}, key=str)
    names = {key: key for key in keys if isinstance(key, str)}
    return Labels("boxes", truths, keys, dict(names.items()), keys if names else ())


def _yolo_box(line: str) -> tuple[Window, int]:
    """Also the box around an outline. A score or key points after a box are passed over."""
    cells = line.replace(";", " ").split()
    cells = [cell.rstrip(",").replace(",", ".") for cell in cells] if len(cells) >= 5 else line.split(",")
    key, numbers = key_of(cells[0]), [float(cell) for cell in cells[1:]]
    if len(numbers) >= 6 and len(numbers) % 2 == 0:
        corners = min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
    else:
        x, y, width, height = numbers[:4]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if not isinstance(key, int) or key < 0 or max(map(abs, corners)) > 2:
        raise ValueError
    return corners, key


def _voc_objects(path: Path) -> Objects:
    try:
        root = ElementTree.parse(path).getroot()
        found = Objects(_extent(root.findtext("size/width"), root.findtext("size/height")))
        for item in root.findall("object"):
            corners = [float(item.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")]
            found.add(corners, key_of(item.findtext("name", "")), item.findtext("difficult", "").strip() == "1")
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        raise Error(f"{path} is not Pascal VOC's format for boxes: {error}") from error
    if root.tag != "annotation":
        raise Error(f"{path} is not Pascal VOC's format for boxes: its root is not <annotation>")
    return found


def _extent(width: Any, height: Any) -> tuple[float, float] | None:
    """Some tools write 0 for a size that they do not know."""
    sides = float(width or 0), float(height or 0)
    return sides if all(1 <= side < math.inf for side in sides) else None

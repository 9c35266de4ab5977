"""What labels are, and which image each belongs to."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from ..._files import Error
from ..image_files import has_image_suffix
from ..images import Picture

Kind = Literal["classes", "boxes", "mask"]
Key = int | str  # a class, as the labels call it
Subjects = Sequence[Picture | None]  # None is an array
Item = TypeVar("Item")


@dataclass(frozen=True)
class Labels:
    kind: Kind
    truths: dict[int, Any]  # by the subject's position: a Key, Objects, or the path of a mask
    keys: Sequence[Key] = ()  # all that occur or are declared
    names: dict[Key, str] = field(default_factory=dict)
    order: Sequence[Key] = ()  # in which training tools number the keys, if they do


class Matcher:
    """Labels name an image by a longer or shorter path than the data does, with another suffix, or with none."""

    def __init__(self, subjects: Subjects, ending: str = "") -> None:
        """`ending` may be missing from a label's name."""
        self._subjects = subjects
        self._by_tail: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        for position, picture in enumerate(subjects):
            if picture is not None:
                *folders, name = _parts(str(picture.paths[0].absolute()) if picture.page is None else picture.name)
                stem = name if picture.page is not None else _stem(name)
                for last in {name, stem, stem.removesuffix(ending.casefold())}:
                    for start in range(max(0, len(folders) - 3), len(folders) + 1):
                        self._by_tail[*folders[start:], last].append(position)

    def closeness(self, name: str) -> int:
        """0 if it names no image."""
        return self._nearest(name)[0]

    def match(self, entries: Iterable[tuple[str, Item]], source: object) -> dict[int, Item]:
        best: dict[int, tuple[int, str, Item]] = {}
        shared: dict[int, str] = {}
        for name, item in entries:
            closeness, positions = self._nearest(name)
            if len({self._subjects[position] for position in positions}) > 1:
                shared |= dict.fromkeys(positions, name)
                continue
            for position in positions:
                earlier = best.get(position)
                if earlier and earlier[0] == closeness and earlier[2] != item:
                    raise Error(f"{source} labels one image twice, as '{earlier[1]}' and '{name}'; keep one")
                if not earlier or earlier[0] < closeness:
                    best[position] = closeness, name, item
        if unsettled := shared.keys() - best.keys():
            raise Error(f"{source}: '{shared[min(unsettled)]}' fits several images; name their folders too")
        return {position: item for position, (_, _, item) in best.items()}

    def _nearest(self, text: str) -> tuple[int, list[int]]:
        *folders, name = _parts(text)
        for start in range(len(folders) + 1):
            for last in (name, _stem(name)):
                if positions := self._by_tail.get((*folders[start:], last)):
                    return 1 + 2 * (len(folders) - start) + has_image_suffix(last), positions
        return 0, []


def plain(name: str) -> str:
    """A name without the differences that people and file systems do not keep."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def _parts(path: str) -> list[str]:
    return plain(path).replace("\\", "/").split("/")


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if has_image_suffix(name) else name

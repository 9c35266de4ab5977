"""Finds the model's class for each label. Data sets and models number their classes in several ways."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..._data.labels.matching import Key, Labels, plain
from ..._data.notes import some_of
from ..._files import Error

log = logging.getLogger(__name__)

_IMAGENET_WITH_BACKGROUND = 1001
_COCO_NUMBERS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})


class Numbering(NamedTuple):
    description: str
    classes: dict[Key, int]  # a label that is missing is left out
    first: int = 0  # the model's classes before this one are no label's, such as "background"


def choose_numbering(
    labels: Labels,
    names: Mapping[int, str],
    given: int | Mapping[Key, int] | None,
    count: int | None,
    answers: Callable[[], Sequence[tuple[Key, int]]],
) -> Numbering:
    """`count` is the model's classes. `answers` pairs some labels with float's class, to tell numberings apart."""
    if isinstance(given, Mapping):
        known = {plain(str(key)): number for key, number in given.items()}
        found = {key: known.get(str(key), known.get(plain(labels.names.get(key, "")))) for key in labels.keys}
        candidates = [Numbering("by the map", {key: x for key, x in found.items() if x is not None and x >= 0})]
    else:
        shifts = (1, 0, -1) if count == _IMAGENET_WITH_BACKGROUND else (0, 1, -1)
        candidates = [
            Numbering(
                f"{way}{f' {shift:+}' * bool(shift)}", {key: x + shift for key, x in classes.items()}, max(shift, 0)
            )
            for way, classes in _ways(labels, names, count, given is not None)
            for shift in (shifts if given is None else (given,))
        ]
    fitting = [x for x in candidates if all(0 <= number < (count or number + 1) for number in x.classes.values())]
    if not fitting:
        numbers = candidates[0].classes.values()
        raise Error(
            f"the labels' classes run from {min(numbers)} to {max(numbers)}, but the model's from 0"
            f"{f' to {count - 1}' if count else ''}; give --classes with the model's names, or --label-map"
        )
    chosen = fitting[0]
    if any(other.classes != chosen.classes for other in fitting) and len(pairs := answers()) >= 3:
        hits = [np.array([x.classes.get(key) == number for key, number in pairs]) for x in fitting]
        best = int(np.argmax([each.sum() for each in hits]))
        # Numberings may agree on the commonest classes, so only the labels on which they differ can decide.
        gained, lost = (hits[best] & ~hits[0]).sum(), (hits[0] & ~hits[best]).sum()
        if hits[best].mean() >= 0.5 and gained >= 3 and gained > 2 * lost:
            chosen = fitting[best]
    if given is None and chosen.description not in ("by their numbers", "by their names"):
        log.info("labels are matched to the model's classes %s; --label-map sets another way", chosen.description)
    if left_out := [labels.names.get(key, str(key)) for key in labels.keys if key not in chosen.classes]:
        log.warning("the model has no class for these labels, so they are left out: %s", some_of(left_out))
    return chosen


def _ways(
    labels: Labels, names: Mapping[int, str], count: int | None, told: bool
) -> Iterator[tuple[str, dict[Key, int]]]:
    """The likeliest first."""
    are_numbers = all(isinstance(key, int) for key in labels.keys)
    if names and labels.names:
        known = _by_name(names)
        found = {key: known.get(_spelling(labels.names.get(key, ""))) for key in labels.keys}
        if named := {key: number for key, number in found.items() if number is not None}:
            yield "by their names", named
            return
        if not are_numbers:
            raise Error(f"--classes has none of the labels' names, such as '{labels.keys[0]}'")
    ranks = {key: rank for rank, key in enumerate(labels.order)}
    in_order = "in sorted order", {key: ranks[key] for key in labels.keys if key in ranks}
    if not are_numbers:
        if count and len(ranks) not in (count, count - 1) and not told:
            raise Error(
                f"the labels name {len(ranks)} classes and the model has {count}, so their order does not tell which "
                "is which; give --classes with the model's names, or --label-map"
            )
        yield in_order
        return
    # COCO's 80 categories have the numbers 1 to 90. Models have 80 classes, or 91.
    if labels.kind == "boxes" and ranks and count in (None, len(ranks)) and not told:
        yield in_order
    yield "by their numbers", {key: int(key) for key in labels.keys}
    if ranks and not told:
        yield in_order
    if labels.kind == "boxes" and not told and all(key in range(len(_COCO_NUMBERS)) for key in labels.keys):
        yield "as COCO's category numbers", {key: _COCO_NUMBERS[int(key)] for key in labels.keys}


def _by_name(names: Mapping[int, str]) -> dict[str, int]:
    """A whole name wins over the parts of another, as in "n01440764 tench, Tinca tinca"."""
    known: dict[str, int] = {}
    for number, name in names.items():
        synset = re.match(r"n\d{8}\b", name)
        for part in (name[: synset.end()], name[synset.end() :]) if synset else (name,):
            for alias in (part, *part.split(",")):
                known.setdefault(_spelling(alias), number)
    known |= {_spelling(name): number for number, name in names.items()}
    known.pop("", None)
    return known


def _spelling(name: str) -> str:
    return re.sub(r"[\s_-]+", "", plain(name))

"""What each kind of layer declares in its `register_layer` call. csrc/ops/layer_kind.h defines the words."""

from enum import StrEnum, auto
from typing import NamedTuple

from ... import _engine


class Formats(StrEnum):
    ANY, FLOAT_ONLY, COPIES, COPIES_OR_CONVERTS = auto(), auto(), auto(), auto()


class Trait(StrEnum):
    TAKES_FUNCTION = auto()
    FUSES = auto()
    WEIGHTED = auto()
    STREAMS = auto()
    SELECTS = auto()
    COMMUTES = auto()
    REORDERS = auto()
    JOINS = auto()
    SIZED_BY_INPUT = auto()
    READS_SHAPE_ONLY = auto()
    ACCUMULATES = auto()
    NORMALISES = auto()
    CHEAP = auto()
    FINDS_ROWS = auto()
    PER_FRAME = auto()


class Attribute(NamedTuple):
    name: str
    holds: str
    optional: bool
    note: str


class Kind(NamedTuple):
    inputs: str
    formats: Formats
    traits: frozenset[Trait]
    attributes: list[Attribute]


KINDS = {
    name: Kind(inputs, Formats(formats), frozenset(map(Trait, traits)), [Attribute(*fields) for fields in attributes])
    for name, inputs, formats, traits, attributes in _engine.layer_kinds()
}


def kinds_with(trait: Trait) -> frozenset[str]:
    return frozenset(name for name, kind in KINDS.items() if trait in kind.traits)

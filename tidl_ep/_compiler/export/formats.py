"""Gives each pair one scale, and each class of channels the unit in which it fills that scale's range best."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..calibrate.extracts import Extract
from ..graph.fixed_point import NARROW, Range, format_for
from ..graph.ir import FLOAT, Quantization
from ..quantize.ranges.search import UNBOUNDED, function_bounds, plain_range, saturated_bounds, search_range
from ..read.source import Value
from .channels import PINNED, Channels
from .patterns import Function, is_pointwise
from .placement import Placement
from .profiles import Profile
from .study import Study

Formats = dict[Value, Quantization]

ROUNDS = 16  # of the alternating fit
SMALLEST_UNIT = 2.0**-16  # beside the largest, which keeps the folded weights ordinary floats
SLACK = 1 + 1e-5  # keeps float rounding from tipping a scale over a power of two
GRID = 1025
FLAT = 2.0**-10  # of an activation's own range: a quarter of its step
MANY_VALUES = 2**14  # with fewer, the next frame is likely to pass the largest

SIGNED = np.dtype(np.int8)


class Room(Enum):
    """What a range holds beyond the values that calibration saw."""

    SEARCHED = auto()  # as in the compiler, for each channel that can be rescaled
    NONE = auto()  # one range from the least value to the largest, and no channel rescaled


class _Needs(NamedTuple):
    """A row for each channel of each rounded tensor."""

    formats: np.ndarray  # which format it has, by number
    classes: np.ndarray
    steps: np.ndarray  # the scale that it would choose alone


def choose_formats(
    study: Study, placement: Placement, channels: Channels, profile: Profile, room: Room
) -> tuple[Formats, np.ndarray]:
    """The formats hold once the units, one for each class, are folded in."""
    members = placement.members
    spans = {value: _search(study, value, channels, room) for value in placement.rounded}
    for function in placement.functions:
        if function.source in spans and (channels.classes_of(function.source) == PINNED).all():
            spans[function.source] = _without_flat_ends(study, function, spans[function.source])

    if room is Room.NONE:
        units = np.ones(channels.count)
    else:
        needs = _needs(members, spans, channels)
        units = _choose_units(needs, len(members), *_limits(study, channels, spans), profile)

    formats: Formats = {}
    symmetric = is_symmetric(placement, profile)
    for leader, values in members.items():
        ends = np.hstack([np.array(spans[value]) / units[channels.classes_of(value)] for value in values])
        formats[leader] = format_within(profile, ends, symmetric[leader])
    return {value: formats[leader] for value, leader in placement.pairs.items()}, units


def is_symmetric(placement: Placement, profile: Profile) -> dict[Value, bool]:
    """For each tensor whose format others take."""
    bound = {leader for value, leader in placement.pairs.items() if not profile.allows_zero_point(value)}
    return {leader: leader in bound for leader in placement.pairs.values()}


def format_within(profile: Profile, values: np.ndarray, symmetric: bool) -> Quantization:
    """One scale that covers the values. A symmetric format has the zero point 0, and is unsigned if it can be."""
    span = Range(np.array([values.min(initial=0)]), np.array([values.max(initial=0)]))
    form = format_for(span, NARROW, symmetric, profile.power_of_two)
    return Quantization(SIGNED, form.scales, 0 * form.zero_points) if symmetric and form.zero_points.any() else form


def _search(study: Study, value: Value, channels: Channels, room: Room) -> Range:
    tensor = study.holders[value].tensor
    summary, producer = study.statistics[tensor], study.producers.get(tensor)
    if room is Room.NONE and summary.rows * summary.channels >= MANY_VALUES:
        return plain_range(summary)
    bounds = saturated_bounds(summary, function_bounds(producer) if producer else UNBOUNDED)
    return search_range(summary, study.importance[tensor], bounds, len(set(channels.classes_of(value))) > 1).span


def _without_flat_ends(study: Study, function: Function, span: Range) -> Range:
    """An activation that is the tensor's only reader needs no codes where it has levelled off, as SiLU has below -8."""
    source, nodes = function
    if source.is_output or not set(nodes).issuperset(source.consumers) or not all(map(is_pointwise, nodes)):
        return span
    grid = np.linspace(span.low.min(), span.high.max(), GRID, dtype=FLOAT)
    (results,) = Extract(study.document.model, nodes, [nodes[-1].output()]).run({source.name: grid}).values()
    results = results.ravel()
    if results.dtype != FLOAT or not np.isfinite(results).all() or not np.ptp(results):
        return span
    first, last = (np.argmax(np.abs(side - side[0]) > FLAT * np.ptp(results)) - 1 for side in (results, results[::-1]))
    return Range(np.maximum(span.low, min(grid[first], 0)), np.minimum(span.high, max(grid[-1 - last], 0)))


def _needs(members: dict[Value, list[Value]], spans: dict[Value, Range], channels: Channels) -> _Needs:
    rows = []
    for number, values in enumerate(members.values()):
        codes = 127 if any(spans[value].low.any() for value in values) else 255
        for value in values:
            classes, reach = channels.classes_of(value), np.maximum(-spans[value].low, spans[value].high)
            rows.append((np.full(len(classes), number), classes, SLACK * np.broadcast_to(reach, len(classes)) / codes))
    needs = _Needs(*map(np.concatenate, zip(*rows, strict=True)))
    return _Needs(*(column[needs.steps > 0] for column in needs))


def _limits(study: Study, channels: Channels, spans: dict[Value, Range]) -> tuple[np.ndarray, np.ndarray]:
    """The least and the largest unit of each class."""
    least, most = np.full(channels.count, SMALLEST_UNIT), np.full(channels.count, 1 / SMALLEST_UNIT)
    for value, bound in channels.clips():
        classes = channels.classes_of(value)
        np.maximum.at(least, classes, np.minimum(spans[value].high / bound, 1) if value in spans else 1.0)
        most[classes] = 1
    least[PINNED] = most[PINNED] = 1
    return least, most


def _choose_units(needs: _Needs, count: int, least: np.ndarray, most: np.ndarray, profile: Profile) -> np.ndarray:
    """Each channel's step is its format's scale times its class's unit, and should be little more than it needs."""
    formats, classes, steps = needs

    def largest(values: np.ndarray, numbers: np.ndarray, size: int) -> np.ndarray:
        result = np.zeros(size)
        np.maximum.at(result, numbers, values)
        return np.where(result > 0, result, 1)

    def typical(values: np.ndarray, numbers: np.ndarray, size: int) -> np.ndarray:
        return np.exp(np.bincount(numbers, np.log(values), size) / np.maximum(np.bincount(numbers, minlength=size), 1))

    # A fit in logarithms finds how the tensors that share classes compare, such as the parts of a concatenation.
    units = np.ones(len(least))
    for _ in range(ROUNDS):
        scales = typical(steps / units[classes], formats, count)
        units = typical(steps / scales[formats], classes, len(units))
        units[PINNED] = 1
    units = largest(steps / scales[formats], classes, len(units))
    # Where no class is pinned, a common factor is free. The widest channel keeps its size, as a Clip demands.
    links = coo_array((np.ones(len(classes), bool), (classes, len(units) + formats)), shape=(len(units) + count,) * 2)
    islands = connected_components(links, directed=False)[1][: len(units)]
    free = islands != islands[PINNED]
    units[free] /= largest(units, islands, islands.max() + 1)[islands[free]]

    scales = largest(steps / np.clip(units, least, most)[classes], formats, count)
    if profile.power_of_two:
        scales = np.exp2(np.ceil(np.log2(scales)))
    return np.clip(largest(steps / scales[formats], classes, len(units)), least, most)

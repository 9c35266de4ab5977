"""Trades noise against time: how wide each group of tensors is, and how each convolution holds its weights.

Every choice minimises noise + price * cycles, with one price for the whole graph. Falling prices give a ladder of
allocations, from the fastest to one that is all in float.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...graph.ir import Layer
from ..formats.schemes import Scheme

EXCHANGE_RATE = 4.0  # 1 % more time must remove this many per cent of the noise: about 1 dB for 6 %
NEGLIGIBLE_NOISE = 10 ** (-35 / 10)  # a network that is already this accurate spends less
DEFAULT_TIME_FACTOR = 1.1
SHALLOW_ALLOWANCE = 1.1  # on top of that, for depths short of the fastest
PRICES = np.logspace(6, -14, 201)  # noise for the whole run time


class Width(IntEnum):
    NARROW, WIDE, FLOAT = range(3)


class Option(NamedTuple):
    scheme: Scheme | None  # None leaves the weights in float
    cycles: float
    noise: float


class Offer(NamedTuple):
    """A group at one width: what holding it so costs, and the options of each convolution that reads it."""

    cycles: float
    noise: float
    convs: Mapping[Layer, Sequence[Option]]


Offers = Mapping[Width, Offer]  # of one group


class Pick(NamedTuple):
    width: Width
    schemes: dict[Layer, Scheme | None]
    cycles: float
    noise: float


@dataclass(frozen=True)
class Allocation:
    picks: list[Pick]  # for each group
    other_cycles: float

    @property
    def cycles(self) -> float:
        return self.other_cycles + sum(pick.cycles for pick in self.picks)

    @property
    def noise(self) -> float:
        return sum(pick.noise for pick in self.picks)


def within_budget(groups: Sequence[Offers], other_cycles: float, time_factor: float | None) -> Allocation:
    """The best by a fixed exchange rate between decibels and time. A stated factor is spent even if it buys little."""
    factor, rate = (time_factor, 0.0) if time_factor else (DEFAULT_TIME_FACTOR, EXCHANGE_RATE)
    least = fastest(groups, other_cycles).cycles

    def badness(plan: Allocation) -> tuple[float, float]:
        overrun = max(plan.cycles - least * factor * SHALLOW_ALLOWANCE, 0)
        return overrun, np.log(plan.noise + NEGLIGIBLE_NOISE) + rate * np.log(plan.cycles)

    return min((at_price(groups, other_cycles, price / least, factor) for price in PRICES), key=badness)


def fastest(groups: Sequence[Offers], other_cycles: float) -> Allocation:
    return Allocation([_pick(offers, min(offers), 1e30) for offers in groups], other_cycles)


def finest(groups: Sequence[Offers], other_cycles: float) -> Allocation:
    return Allocation([_pick(offers, max(offers), 1e-40) for offers in groups], other_cycles)


def at_price(groups: Sequence[Offers], other_cycles: float, price: float, factor: float = np.inf) -> Allocation:
    """Widening may take the time up to `factor` times what it is without, and the best bargains come first."""
    picks = [_pick(offers, min(offers), price) for offers in groups]
    bargains = []
    for index, (offers, plain) in enumerate(zip(groups, picks, strict=True)):
        for wider in (_pick(offers, width, price) for width in offers if width > plain.width):
            gain, cost = plain.noise - wider.noise, max(wider.cycles - plain.cycles, 1)
            if gain > price * cost:
                bargains.append((gain / cost, index, wider))
    cycles = Allocation(picks, other_cycles).cycles
    limit = factor * cycles
    for _, index, wider in sorted(bargains, key=lambda bargain: -bargain[0]):
        cost = wider.cycles - picks[index].cycles
        if cycles + cost <= limit and picks[index].noise - wider.noise > price * cost:
            picks[index], cycles = wider, cycles + cost
    return Allocation(picks, other_cycles)


def _pick(offers: Offers, width: Width, price: float) -> Pick:
    cycles, noise, convs = offers[width]
    best = {layer: min(options, key=lambda o: o.noise + price * o.cycles) for layer, options in convs.items()}
    schemes = {layer: option.scheme for layer, option in best.items()}
    return Pick(
        width, schemes, cycles + sum(o.cycles for o in best.values()), noise + sum(o.noise for o in best.values())
    )

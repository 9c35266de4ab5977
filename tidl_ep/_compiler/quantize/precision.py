"""Trades noise against time: which groups are widened, and how each convolution holds its weights.

Every choice minimises noise + price * cycles, with one price for the whole graph. Of the plans that different prices
give, the best within the time limit is taken, by a fixed exchange rate between decibels and run time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..ir import Layer
from .schemes import Scheme
from .ties import Group

EXCHANGE_RATE = 3.0  # 1 % more time must remove this many per cent of the noise: about 1 dB for 8 %
NEGLIGIBLE_NOISE = 10 ** (-34 / 10)  # a network that is already this accurate spends less
DEFAULT_TIME_FACTOR = 1.1
SHALLOW_ALLOWANCE = 1.1  # on top of that, for depths short of the fastest
PRICES = np.logspace(6, -10, 161)  # noise for the whole run time


class Option(NamedTuple):
    scheme: Scheme
    cycles: float
    noise: float


@dataclass
class Menu:
    """A convolution's options on an 8-bit input, and on a 16-bit one."""

    narrow: list[Option]
    wide: list[Option]


@dataclass
class Candidate:
    """A group that is held in 8 bits unless it is promoted."""

    noise: float
    cycles: float  # that widening it adds, apart from its convolutions' products
    convs: list[Layer] = field(default_factory=list)
    promotable: bool = True


class Allocation(NamedTuple):
    promoted: set[Group]
    options: dict[Layer, Option]
    cycles: float
    noise: float


def allocate(
    menus: Mapping[Layer, Menu], candidates: Mapping[Group, Candidate], other_cycles: float, time_factor: float | None
) -> Allocation:
    """A stated time factor is spent even where it buys little."""
    factor, rate = (time_factor, 0.0) if time_factor else (DEFAULT_TIME_FACTOR, EXCHANGE_RATE)
    fastest = 1 + other_cycles + sum(min(option.cycles for option in menu.narrow) for menu in menus.values())
    plans = (_at_price(menus, candidates, 1 + other_cycles, factor, price / fastest) for price in PRICES)

    def badness(plan: Allocation) -> tuple[float, float]:
        overrun = max(plan.cycles - fastest * factor * SHALLOW_ALLOWANCE, 0)
        return overrun, np.log(plan.noise + NEGLIGIBLE_NOISE) + rate * np.log(plan.cycles)

    return min(plans, key=badness)


def _at_price(
    menus: Mapping[Layer, Menu], candidates: Mapping[Group, Candidate], other_cycles: float, factor: float, price: float
) -> Allocation:
    options = {layer: _best(menu.narrow, price) for layer, menu in menus.items()}
    cycles = other_cycles + sum(option.cycles for option in options.values())
    noise = sum([option.noise for option in options.values()] + [group.noise for group in candidates.values()])
    offers = []
    for group, candidate in candidates.items():
        wide = {layer: _best(menus[layer].wide, price) for layer in candidate.convs}
        gain = candidate.noise + sum(options[layer].noise - wide[layer].noise for layer in wide)
        cost = max(candidate.cycles + sum(wide[layer].cycles - options[layer].cycles for layer in wide), 1)
        if candidate.promotable and gain > price * cost:
            offers.append((gain, cost, group, wide))
    promoted, limit = set(), factor * cycles
    for gain, cost, group, wide in sorted(offers, key=lambda offer: -offer[0] / offer[1]):
        if cycles + cost <= limit:
            promoted.add(group)
            options |= wide
            cycles, noise = cycles + cost, noise - gain
    return Allocation(promoted, options, cycles, max(noise, 0.0))


def _best(options: list[Option], price: float) -> Option:
    return min(options, key=lambda option: option.noise + price * option.cycles)

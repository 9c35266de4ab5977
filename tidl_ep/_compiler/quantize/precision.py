"""Trades noise against time: which groups are widened, and how each convolution holds its weights.

Every choice minimises noise + price * cycles, with one price for the whole graph. The price follows from an exchange
rate between decibels and run time, so a network that is already accurate spends less.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..ir import Layer
from .schemes import Scheme
from .ties import Group

EXCHANGE_RATE = 5.0  # 1 % more time must remove this many per cent of the noise: about 1 dB for 5 %
NEGLIGIBLE_NOISE = 10 ** (-40 / 10)
DEFAULT_TIME_FACTOR = 1.1
ROUNDS = 8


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


def allocate(
    menus: Mapping[Layer, Menu], candidates: Mapping[Group, Candidate], other_cycles: float, time_factor: float | None
) -> tuple[set[Group], dict[Layer, Scheme]]:
    """The groups to promote, and each layer's scheme. A stated time factor is spent even where it buys little."""
    promoted: set[Group] = set()
    price = 0.0
    for _ in range(ROUNDS):
        narrow = {layer: _best(menu.narrow, price) for layer, menu in menus.items()}
        wide = {layer: _best(menu.wide, price) for layer, menu in menus.items()}
        cycles = other_cycles + sum(option.cycles for option in narrow.values())
        budget = ((time_factor or DEFAULT_TIME_FACTOR) - 1) * cycles
        offers = {
            group: (
                candidate.noise + sum(narrow[layer].noise - wide[layer].noise for layer in candidate.convs),
                max(candidate.cycles + sum(wide[layer].cycles - narrow[layer].cycles for layer in candidate.convs), 1),
            )
            for group, candidate in candidates.items()
            if candidate.promotable
        }
        promoted = set()
        for group, (gain, cost) in sorted(offers.items(), key=lambda offer: -offer[1][0] / offer[1][1]):
            if cost <= budget and gain > (0 if time_factor else price * cost):
                promoted.add(group)
                budget -= cost
        chosen = narrow | {layer: wide[layer] for group in promoted for layer in candidates[group].convs}
        noise = sum(option.noise for option in chosen.values())
        noise += sum(candidate.noise for group, candidate in candidates.items() if group not in promoted)
        fair = (noise + NEGLIGIBLE_NOISE) * EXCHANGE_RATE / max(cycles, 1)
        price = float(np.sqrt(price * fair)) if price else fair
    return promoted, {layer: option.scheme for layer, option in chosen.items()}


def _best(options: list[Option], price: float) -> Option:
    return min(options, key=lambda option: option.noise + price * option.cycles)

"""Finds the quickest rung of a ladder of allocations that passes, in a few trials.

The noise model orders the rungs well, but is off by some decibels. Each trial measures by how many.
"""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..quantize.precision.allocation import PRICES, Allocation, Offers, at_price, fastest, finest

MOST_TRIALS = 6
AIM_DB = 0.3  # past the target, so that a near miss costs no further trial
WORTH_A_TRIAL = 1.02  # in modelled time
WORTH_THE_TIME_DB = 1.0  # where nothing passes

Result = TypeVar("Result")


class Rung(NamedTuple):
    allocations: list[Allocation]  # for each subgraph

    @property
    def cycles(self) -> float:
        return sum(allocation.cycles for allocation in self.allocations)

    @property
    def noise(self) -> float:
        return sum(allocation.noise for allocation in self.allocations)


class Trial(NamedTuple, Generic[Result]):
    rung: Rung
    shortfall: float  # in dB; not above 0 if it passes
    result: Result


def ladder(graphs: Sequence[tuple[Sequence[Offers], float]]) -> list[Rung]:
    """From each subgraph's offers and its other cycles. Every rung has less noise than the one before."""
    rungs = [Rung([fastest(*graph) for graph in graphs])]
    for price in PRICES / rungs[0].cycles:
        rung = Rung([at_price(*graph, price) for graph in graphs])
        rungs += [rung] if rung.noise < rungs[-1].noise else []
    top = Rung([finest(*graph) for graph in graphs])
    return rungs if top.cycles == rungs[-1].cycles else [*rungs, top]


def climb(
    rungs: Sequence[Rung], attempt: Callable[[Rung], Trial[Result]], noise: float, failed: Trial[Result] | None = None
) -> Trial[Result]:
    """`noise` is what a passing rung is expected to have. After a trial that `failed`, only finer rungs are tried."""
    trials = [failed] if failed else []
    if failed:
        rungs, noise = [r for r in rungs[:-1] if r.noise < failed.rung.noise] + [rungs[-1]], _corrected(failed, 0)
    low, high, passed = -1, len(rungs), None  # the highest rung that failed, and the lowest that passed
    for number in range(MOST_TRIALS):
        index = next((i for i, rung in enumerate(rungs) if rung.noise <= noise), len(rungs) - 1)
        if not passed and number == MOST_TRIALS - 1:
            index = len(rungs) - 1
        elif passed and not low < index < high:
            index = high if index >= high and passed.shortfall > -2 * AIM_DB else (low + high) // 2
        index = max(index, low + 1)
        if index >= high or (passed and passed.rung.cycles < WORTH_A_TRIAL * rungs[index].cycles):
            break
        trials.append(trial := attempt(rungs[index]))
        if trial.shortfall <= 0:
            high, passed = index, trial
        else:
            low = index
        noise = _corrected(trial, 0 if passed else number)
    if passed:
        return passed
    least = min(trial.shortfall for trial in trials)
    return min((t for t in trials if t.shortfall <= least + WORTH_THE_TIME_DB), key=lambda trial: trial.rung.cycles)


def _corrected(trial: Trial[Result], failures: int) -> float:
    """Strides grow while trials keep failing: the model then misses some source of noise."""
    stride = np.clip(trial.shortfall, -30, 30) + AIM_DB
    return trial.rung.noise * 10 ** (-(stride + failures**2) / 10)

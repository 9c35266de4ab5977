"""Each run of a body is a frame for its subgraphs. Of a long loop, only some are kept."""

import numpy as np

from .subgraph import Feed

MOST_KEPT = 8  # of one run of the model, besides the last and the loudest


class Iterations:
    def __init__(self) -> None:
        self.count = 0
        self._spaced: dict[int, Feed] = {}
        self._spacing = 1
        self._last: dict[int, Feed] = {}
        self._loudest: dict[str, tuple[float, int, Feed]] = {}  # for each input

    def add(self, feed: Feed) -> None:
        self._last = {self.count: feed}
        if self.count % self._spacing == 0:
            self._spaced |= self._last
        if len(self._spaced) > MOST_KEPT:
            self._spacing *= 2
            self._spaced = {number: kept for number, kept in self._spaced.items() if number % self._spacing == 0}
        for name, array in feed.items():
            peak = float(np.abs(array).max(initial=0, where=np.isfinite(array))) if array.dtype.kind == "f" else 0
            if peak > self._loudest.get(name, (0,))[0]:
                self._loudest[name] = peak, self.count, feed
        self.count += 1

    def kept(self) -> list[Feed]:
        feeds = self._spaced | self._last | {number: feed for _, number, feed in self._loudest.values()}
        return [feeds[number] for number in sorted(feeds)]

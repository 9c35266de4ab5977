"""Runs independent parts of a compilation on all cores. The engine and NumPy do not hold the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 16
MEMORY_BUDGET = 2**28  # bytes, for what the threads hold at once


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item], bytes_each: int = 1) -> Iterator[Result]:
    """In the items' order, so nothing depends on the number of threads. None outlives the call, which a fork needs.

    Items are taken only as threads come free, so they may be large and made on demand.
    """
    threads = min(len(os.sched_getaffinity(0)), MOST_THREADS, MEMORY_BUDGET // max(bytes_each, 1))
    if threads <= 1:
        yield from map(function, items)
        return
    settings, started = np.geterr(), deque[Future[Result]]()
    with ThreadPoolExecutor(threads, initializer=lambda: np.seterr(**settings)) as pool:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()

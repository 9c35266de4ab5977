"""Picking some of many frames."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def evenly_spaced(frames: Sequence[Item], count: int) -> list[Item]:
    """At most that many frames, evenly spaced."""
    count = min(count, len(frames))
    return [frames[index * len(frames) // count] for index in range(count)]

"""Decides which frames set the ranges and the rounding, and which are held out to judge the result."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from ..._sampling import evenly_spaced
from ..graph.ir import FLOAT
from ..graph.running import Frame
from ..parallel import in_parallel
from ..progress import Progress
from .subgraph import Feed, Subgraph
from .survey import Readings, Survey

FEWEST_TO_HOLD_OUT = 8
HELD_OUT_SHARE = 4  # one frame in so many
MOST_HELD_OUT = 8


class Surveyed(NamedTuple):
    surveys: list[Survey | None]  # None for a subgraph that no frame reached
    used: list[Feed]
    held_out: list[Feed]

    @property
    def frame_bytes(self) -> int:
        return sum(survey.frame_bytes for survey in self.surveys if survey)


def survey_frames(
    subgraphs: Sequence[Subgraph],
    feeds: Sequence[Feed],
    scenes: Callable[[list[Feed]], Iterable[Feed]],
    progress: Progress,
) -> Surveyed:
    """A frame that shows something new is never held out: the user may have put it there for its extremes."""
    feeds = distinct(feeds)
    surveys = [_survey_of(subgraph, feeds) for subgraph in subgraphs]
    spare = list(range(HELD_OUT_SHARE - 1, len(feeds), HELD_OUT_SHARE)) if len(feeds) >= FEWEST_TO_HOLD_OUT else []
    spare = evenly_spaced(spare, MOST_HELD_OUT)

    def read(numbered: tuple[int, Feed]) -> list[tuple[Survey, Frame, Readings]]:
        number, feed = numbered
        frames = ((survey, subgraph.frame_in(feed)) for survey, subgraph in zip(surveys, subgraphs, strict=True))
        return [
            (survey, frame, survey.read(frame, number)) for survey, frame in frames if survey and has_content(frame)
        ]

    result, order = Surveyed(surveys, [], []), sorted(range(len(feeds)), key=spare.__contains__)
    for done, seen in enumerate(in_parallel(read, enumerate(feeds[index] for index in order), result.frame_bytes)):
        progress("Measuring ranges", done, len(feeds))
        is_used = order[done] not in spare or any(survey.is_news(readings) for survey, _, readings in seen)
        (result.used if is_used else result.held_out).append(feeds[order[done]])
        for survey, frame, readings in seen if is_used else ():
            survey.add(frame, readings)
    for seen in in_parallel(read, enumerate(scenes(result.used), len(feeds)), result.frame_bytes):
        for survey, frame, readings in seen:
            survey.add(frame, readings, is_scene=True)
    for survey in filter(None, surveys):
        survey.finish()
    return result


def without_surveys(subgraphs: Sequence[Subgraph], feeds: Sequence[Feed]) -> Surveyed:
    """For subgraphs that stay in float. The frames only check the lowering."""
    for subgraph in subgraphs:
        if frames := list(filter(has_content, map(subgraph.frame_in, feeds))):
            subgraph.check_lowering(frames)
    return Surveyed([None] * len(subgraphs), list(feeds), [])


def has_content(frame: Frame) -> bool:
    """A frame of empty tensors, as after a detector has found nothing, tells nothing about ranges."""
    reals = [array for array in frame if array.dtype == FLOAT] or frame
    return not reals or any(array.size for array in reals)


def distinct(feeds: Sequence[Feed]) -> list[Feed]:
    """A repeated frame would vouch for itself when it is left out."""

    def fingerprint(feed: Feed) -> tuple[object, ...]:
        return tuple((array.shape, sha256(np.ascontiguousarray(array).data).digest()) for array in feed.values())

    return list({fingerprint(feed): feed for feed in feeds}.values())


def _survey_of(subgraph: Subgraph, feeds: Sequence[Feed]) -> Survey | None:
    frames = list(filter(has_content, map(subgraph.frame_in, feeds)))
    if not frames:
        return None
    subgraph.check_lowering(frames)
    return Survey(subgraph.graph, max(frames, key=lambda frame: sum(array.size for array in frame)))

"""Decides which frames set the ranges and the rounding, and which are held out to judge the result."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from ..._sampling import evenly_spaced
from ..graph.ir import FLOAT
from ..graph.running import Frame
from ..progress import Progress
from .subgraph import Feed, Subgraph
from .survey import Survey

FEWEST_TO_HOLD_OUT = 8
HELD_OUT_SHARE = 4  # one frame in so many
MOST_HELD_OUT = 8


class Surveyed(NamedTuple):
    surveys: list[Survey | None]  # None for a subgraph that no frame reached
    used: list[Feed]
    held_out: list[Feed]


def survey_frames(
    subgraphs: Sequence[Subgraph], feeds: Sequence[Feed], scenes: Callable[[list[Feed]], list[Feed]], progress: Progress
) -> Surveyed:
    """A frame that shows something new is never held out: the user may have put it there for its extremes."""
    feeds = distinct(feeds)
    surveys = [_survey_of(subgraph, feeds) for subgraph in subgraphs]
    spare = list(range(HELD_OUT_SHARE - 1, len(feeds), HELD_OUT_SHARE)) if len(feeds) >= FEWEST_TO_HOLD_OUT else []
    spare = evenly_spaced(spare, MOST_HELD_OUT)

    def take(feed: Feed, only_if_news: bool = False, is_scene: bool = False) -> bool:
        frames = ((survey, subgraph.frame_in(feed)) for survey, subgraph in zip(surveys, subgraphs, strict=True))
        seen = [(survey, frame, survey.read(frame)) for survey, frame in frames if survey and has_content(frame)]
        if only_if_news and not any(survey.is_news(readings) for survey, _, readings in seen):
            return False
        for survey, frame, readings in seen:
            survey.add(frame, readings, is_scene)
        return True

    result = Surveyed(surveys, [], [])
    for done, index in enumerate(sorted(range(len(feeds)), key=spare.__contains__)):
        progress("Measuring ranges", done, len(feeds))
        (result.used if take(feeds[index], index in spare) else result.held_out).append(feeds[index])
    for feed in scenes(result.used):
        take(feed, is_scene=True)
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

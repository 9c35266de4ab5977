"""The task's own score, in float and compiled, side by side."""

import heapq
import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from typer import Option, Typer

from ..._data.frames import Data
from ..._data.images import Fit, ImageReader, Preprocessing
from ..._data.inputs import Input
from ..._data.labels.sources import LabelSource
from ..._data.notes import Notes
from ..._files import Error
from .. import flags, terminal
from ..evaluation.grader import Grader, Sample, Scoring
from ..evaluation.metric import CONFIDENCE
from ..evaluation.scoring_flags import LabelsFlag, MaxLossFlag, asking
from ..output_files import files_read, refuse_overwriting
from ..postprocess import visible
from ..report.page import Gallery, Pair, as_jpeg, content_of, write_report
from ..sessions import FilePath, Runtime, Session, offloaded_session, session_options, with_progress
from ..views import Table, View, counted
from ..workflow import Images, frames_for, image_rule, inputs_of

log = logging.getLogger(__name__)

_FRAMES_SHOWN = 12
_PICTURE_SIDE = 560
_SUSPICIOUS_SCORE = 5.0


@dataclass(frozen=True)
class Score:
    """In points out of 100."""

    name: str
    in_float: float
    compiled: float
    difference: float  # compiled less float
    low: float  # the ends of the difference's 95 % confidence interval
    high: float


@dataclass(frozen=True)
class ChangedFrame:
    name: str
    change: float
    label: str | None  # its class
    in_float: str
    compiled: str
    pictures: Sequence[bytes] = field(default=(), repr=False)  # JPEG, with each of the two answers drawn


@dataclass(frozen=True)
class Evaluation:
    images: int
    layout: str
    labelled: bool  # or else float's answers are the truth
    scores: list[Score]  # the first is the one that `max_loss` limits
    changed: list[ChangedFrame]  # those that changed most
    max_loss: float | None
    passed: bool


def evaluate(
    model: FilePath,
    artifacts: FilePath,
    data: Data,
    labels: LabelSource | None = None,
    *,
    scoring: Scoring = Scoring(),
    max_loss: float | None = None,
    frames: int | None = None,
    images: Images = None,
    runtime: Runtime = Runtime(),
) -> Evaluation:
    """`labels` is a path, a class for each frame, or classes by the images' names. Without any, float is the truth."""
    if max_loss is not None and not 0 <= max_loss < math.inf:
        raise Error(f"max_loss must be 0 or more, but is {max_loss}")
    found = frames_for(model, data, images, artifacts)
    compiled = offloaded_session(model, artifacts, runtime, True)
    reference = Session(model, session_options(runtime, in_turn=True))
    with np.errstate(all="ignore"):  # outputs may hold anything
        grader = Grader(found, inputs_of(model)[0], labels, scoring, reference, frames)
        metric, count = grader.metric, 0
        tallies = metric.new_tally(), metric.new_tally()
        worst: list[tuple[float, int, Sample, Fit, list[Any]]] = []
        for batch in with_progress(grader.batches, "evaluating"):
            feed = batch[0].frame.load()
            results = [session.run(feed, batch[0].frame.name) for session in (reference, compiled)]
            for sample in batch:
                fit, count = grader.fit(sample), count + 1
                answers = [grader.answer(outputs, sample, fit) for outputs in results]
                truth = metric.truth(sample.label, fit) if grader.labelled else metric.as_truth(answers[0])
                for tally, answer in zip(tallies, answers, strict=True):
                    metric.add(tally, truth, answer)
                if (change := metric.change(*answers)) > 0:
                    keep = heapq.heappush if len(worst) < _FRAMES_SHOWN else heapq.heappushpop
                    keep(worst, (change, -count, sample, fit, answers))
        before, after = map(metric.scores, tallies)
        ends = metric.intervals(*tallies).clip(-before[:, None], 100 - before[:, None])
    low, high = np.minimum(ends[:, 0], after - before), np.maximum(ends[:, 1], after - before)
    rows = np.column_stack([before, after, after - before, low, high]).round(4).tolist()
    scores = [Score(name, *row) for name, row in zip(metric.names, rows, strict=True)]
    if scores[0].in_float < _SUSPICIOUS_SCORE:
        log.warning("float itself scores only %.1f; check the image flags, the labels and --layout", scores[0].in_float)
    rule = image_rule(images, artifacts)
    changed = [_changed(grader, rule, change, *rest) for change, _, *rest in sorted(worst, reverse=True)]
    passed = max_loss is None or -scores[0].difference <= max_loss
    return Evaluation(count, grader.reading.layout, grader.labelled, scores, changed, max_loss, passed)


def _changed(grader: Grader, rule: Preprocessing, change: float, *entry: Any) -> ChangedFrame:
    (sample, fit, answers), metric = entry, grader.metric
    image = _thumbnail(sample, fit, rule)
    drawings = [metric.drawn(answer, fit, image) for answer in answers]
    has_class = grader.labelled and grader.reading.kind == "classes"
    label = metric.name_of(metric.truth(sample.label, fit)) if has_class else None
    pictures = [as_jpeg(drawing.image) for drawing in drawings if drawing.image]
    return ChangedFrame(sample.name, round(change, 4), label, drawings[0].caption, drawings[1].caption, pictures)


def _thumbnail(sample: Sample, fit: Fit, rule: Preprocessing) -> Image.Image | None:
    if sample.picture is None:
        return None
    width, height = (max(1, side * _PICTURE_SIDE // max(fit.image)) for side in fit.image)
    target = Input("picture", np.dtype(np.float32), (1, 3, height, width))
    reader = ImageReader(target, Preprocessing(keep_values=rule.keep_values), Notes(quiet=True))
    return visible(reader.pixels(sample.picture.paths[0], sample.picture.page))


def _view(result: Evaluation) -> View:
    rows = [
        [x.name, f"{x.in_float:.2f}", f"{x.compiled:.2f}", f"{x.difference:+.2f}", f"{x.low:+.2f} to {x.high:+.2f}"]
        for x in result.scores
    ]
    table = Table("Scores", ["Score"], ["Float", "Compiled", "Difference", f"{CONFIDENCE:.0%} interval"], rows)
    truth = "their labels" if result.labelled else "float's own answers"
    main = result.scores[0]
    lines = [f"On {counted(result.images, 'image')}, against {truth}, with the outputs read as '{result.layout}'."]
    if result.labelled:
        verdict = "is more than" if main.high < 0 or main.low > 0 else "may be only"
        lines.append(f"The difference in {main.name} {verdict} the luck of these images.")
    if result.max_loss is not None:
        lines.append(f"The loss is {'within' if result.passed else 'beyond'} the limit of {result.max_loss:g}.")
        if main.low < -result.max_loss < main.high:
            lines.append("The limit lies inside the interval, so other images may decide otherwise; use more.")
    return View([table], [*lines])


@content_of.register
def _report(result: Evaluation) -> Gallery:
    pairs = [
        Pair(x.name + (f", labelled {x.label}" if x.label else ""), (x.in_float, x.compiled), x.pictures)
        for x in result.changed
    ]
    return Gallery("evaluate", _view(result), pairs)


cli = Typer()


@cli.command("evaluate")
@flags.with_groups
def _command(
    model: flags.Model,
    artifacts: flags.Artifacts,
    data: flags.Data = None,
    labels: LabelsFlag = None,
    max_loss: MaxLossFlag = None,
    scoring: Scoring = Scoring(),
    frames: Annotated[
        int | None, Option(min=1, metavar="N", help="The most frames to score.", show_default="all")
    ] = None,
    images: Images = None,
    runtime: Runtime = Runtime(),
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """Score the compiled model beside float: top-1, AP or mIoU."""
    sources = flags.required(data)
    if html:
        named = (Path(x) for x in (labels, scoring.classes, scoring.label_map) if isinstance(x, str | Path))
        refuse_overwriting(html, chain(files_read(model, artifacts, sources), named))
    work = partial(evaluate, model, artifacts, sources, labels, max_loss=max_loss, frames=frames, images=images)
    result = asking(lambda scoring: work(scoring=scoring, runtime=runtime), scoring)
    facts = asdict(result)
    for frame in facts["changed"]:
        del frame["pictures"]
    terminal.show_result(facts, _view(result), as_json)
    if html:
        write_report(result, html, model.name)
    if not result.passed:
        main = result.scores[0]
        raise Error(f"{main.name} fell by {-main.difference:.2f} points, and --max-loss is {max_loss:g}")

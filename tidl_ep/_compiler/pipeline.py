"""From a finished recording to the graphs that are stored: survey the frames, quantize, judge, and correct."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from .calibrate.holdout import Surveyed, survey_frames, without_surveys
from .calibrate.recording import Recording
from .graph.engine import Executable
from .graph.ir import Graph
from .graph.running import as_prescribed
from .progress import Progress
from .quantize import Quantizer, Settings
from .target.accuracy import Accuracy, Figure
from .target.judge import Judge
from .target.remarks import doubts, missed_target, symmetric_loss
from .target.score import Scorer, ScoreTarget
from .target.search import Rung, Trial, climb, ladder
from .write.limits import set_limits

SCORE_START_DB = 25.0  # where most networks stop losing much of their score


class Compiled(NamedTuple):
    graphs: list[Graph]
    accuracy: Accuracy
    warnings: list[str]


class _Attempt(NamedTuple):
    graphs: list[Graph]
    figures: list[Figure]
    score: float | None


# BLAS rounds differently on other thread counts, which would change the artifacts' bytes.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def compile_recording(
    recording: Recording,
    settings: Settings,
    score: ScoreTarget | None,
    progress: Progress,
    first: int = 0,
    margin_db: float = 0,
) -> Compiled:
    """Its subgraphs are numbered from `first`. `margin_db` is asked for on top of the target or the floor."""
    if settings.quantizes:
        surveyed = survey_frames(recording.subgraphs, recording.feeds, recording.scenes, progress)
    else:
        surveyed = without_surveys(recording.subgraphs, recording.feeds)
    search = _Search(recording, surveyed, settings, score, progress)
    search.target_db += margin_db if search.target_db else 0
    default, chosen = search.default, search.run()
    for quantizer, allocation in zip(search.quantizers.values(), chosen.rung.allocations, strict=True):
        quantizer.write_ranges(allocation)

    for subgraph, graph in zip(recording.subgraphs, chosen.result.graphs, strict=True):
        set_limits(graph, list(map(subgraph.frame_in, recording.feeds)), search.target_db)

    scores = (search.scorer.in_float, chosen.result.score) if search.scorer else (None, None)
    cost = chosen.rung.cycles / default.cycles if default.cycles else 1.0
    accuracy = Accuracy(search.target_db, search.judge.held_out, round(cost, 2), chosen.result.figures, *scores)
    quantizers = list(search.quantizers.values())
    warnings = [
        f"subgraph {index} got only empty tensors, so it runs in float; calibrate on frames that reach it"
        for index, survey in enumerate(surveyed.surveys, first)
        if survey is None and settings.quantizes
    ]
    warnings += [
        f"'{name}' was 0 in every calibration frame, so its accuracy is unknown; calibrate on frames in which it varies"
        for name in search.judge.blank_outputs
        if quantizers
    ]
    warnings += doubts(quantizers) + symmetric_loss(quantizers, accuracy)
    warnings += missed_target(quantizers, settings, accuracy, score.max_loss if score else None)
    return Compiled(chosen.result.graphs, accuracy, warnings)


def joined(parts: Sequence[Compiled]) -> Compiled:
    """Those of the bodies, and last that of the model's own graph."""
    judged = [part.accuracy for part in parts if part.graphs] or [parts[-1].accuracy]
    accuracy = replace(
        parts[-1].accuracy,
        held_out=min(each.held_out for each in judged),
        time_factor=max(each.time_factor for each in judged),
        figures=[figure for each in judged for figure in each.figures],
    )
    graphs, warnings = [graph for part in parts for graph in part.graphs], [line for p in parts for line in p.warnings]
    return Compiled(graphs, accuracy, warnings)


class _Search:
    def __init__(
        self,
        recording: Recording,
        surveyed: Surveyed,
        settings: Settings,
        score: ScoreTarget | None,
        progress: Progress,
    ) -> None:
        self._settings = settings
        self._float_graphs = [s.graph if settings.quantizes else as_prescribed(s.graph) for s in recording.subgraphs]
        surveys = enumerate(surveyed.surveys)
        self.quantizers = {index: Quantizer(survey, settings, progress) for index, survey in surveys if survey}
        self.default = Rung([quantizer.planner.default for quantizer in self.quantizers.values()])
        self.judge = Judge(recording, surveyed.used, surveyed.held_out, surveyed.frame_bytes)
        self.scorer = Scorer(recording, score) if score else None
        self.target_db = (settings.target_db or 0.0) if score else settings.wanted_db

    def run(self) -> Trial[_Attempt]:
        if not self.quantizers:
            return self._attempt(self.default)
        if (self.scorer or self._settings.target_db) and not self._settings.time_factor:
            return climb(self._ladder(), self._attempt, 10 ** (-(self.target_db or SCORE_START_DB) / 10))
        first = self._attempt(self.default)
        return first if first.shortfall <= 0 else climb(self._ladder(), self._attempt, 0.0, first)

    def _ladder(self) -> list[Rung]:
        return ladder([(q.planner.offers, q.planner.other_cycles) for q in self.quantizers.values()])

    def _attempt(self, rung: Rung) -> Trial[_Attempt]:
        graphs = list(self._float_graphs)
        for (index, quantizer), allocation in zip(self.quantizers.items(), rung.allocations, strict=True):
            graphs[index] = quantizer.build(allocation)
        engines = [Executable(graph).run for graph in graphs]
        figures, score = self.judge.figures(engines), None
        shortfall = _shortfall(figures, self.target_db)
        if self.scorer:
            score = self.scorer.score(engines)
            shortfall = max(shortfall, self.scorer.shortfall(score))
        return Trial(rung, shortfall, _Attempt(graphs, figures, score))


def _shortfall(figures: Sequence[Figure], target_db: float) -> float:
    return max((figure.wanted(target_db) - figure.db for figure in figures if target_db), default=-30.0)

"""How close a compiled model is to float."""

from dataclasses import dataclass

from ..quantize.settings import FLOOR_DB

EXACT_DB = 200.0  # stands for no error at all, which JSON could not spell


@dataclass(frozen=True)
class Figure:
    """How close an output of the model or of a subgraph is to float."""

    output: str
    part: str | None  # one of the tensors that were concatenated into it, or None for the whole
    db: float
    agreement: float | None  # for labels and masks; `db` is then derived from it
    final: bool  # False for a subgraph's output whose effect on the model's outputs is measured too

    def wanted(self, target_db: float) -> float:
        return target_db if self.final else min(target_db, FLOOR_DB)


@dataclass(frozen=True)
class Accuracy:
    target_db: float  # 0 for none
    held_out: int  # frames that set neither ranges nor rounding
    time_factor: float  # the modelled time, relative to that of the choice without a target
    figures: list[Figure]
    float_score: float | None = None
    score: float | None = None

    @property
    def outputs(self) -> list[Figure]:
        """Whole outputs that differ from float."""
        return [figure for figure in self.figures if not figure.part and (figure.db < EXACT_DB or figure.agreement)]

    def worst_part(self, whole: Figure) -> Figure | None:
        parts = (figure for figure in self.figures if figure.part and figure.output == whole.output)
        return min(parts, key=lambda figure: figure.db, default=None)

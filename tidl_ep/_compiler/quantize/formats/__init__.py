"""What may be in fixed point, and what shares or inherits a format."""

from dataclasses import dataclass

from ...calibrate.survey import Survey
from ...graph.ir import Tensor
from ..settings import Settings
from .delicate import keep_delicate_in_float
from .names import wide_by_name
from .sharing import FormatGroup, share_formats
from .storage import choose_storage, huge_tails
from .unseen import Doubt, make_room


@dataclass(frozen=True)
class Storage:
    groups: list[FormatGroup]
    never_narrow: set[Tensor]  # named by the user, or in need of room
    tails: set[Tensor]  # held in 16 bits only to save time
    doubts: list[Doubt]

    @property
    def rounded(self) -> list[Tensor]:
        return [tensor for group in self.groups for tensor in group.rounded]


def choose_formats(survey: Survey, settings: Settings) -> Storage:
    """Also inserts conversions into the survey's graph."""
    graph, statistics = survey.graph, survey.statistics
    keep_delicate_in_float(graph, statistics)
    roomy, doubts = make_room(survey, settings.promote)
    fixed = choose_storage(graph, statistics)
    tails = huge_tails(graph, fixed, statistics)
    fixed |= tails
    # Prescribed weights cannot absorb a scale for each input channel.
    uniform = fixed if settings.symmetric else {layer.inputs[0] for layer in graph.layers if layer.prescribed_weights}
    groups = share_formats(graph, fixed, survey.routes, uniform)
    return Storage(groups, wide_by_name(graph, settings.wide_outputs, roomy), tails, doubts)

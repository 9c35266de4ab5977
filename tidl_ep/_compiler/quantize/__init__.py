"""Post-training quantization: from a float graph and calibration frames to fixed-point graphs.

A Survey watches the frames, a Planner prices each choice of format, and a Fitter makes the graph for one allocation.
"""

from dataclasses import replace

from ..ir import Graph
from .fitting import Fitter
from .names import check_names
from .plan import Planner
from .precision import Allocation
from .settings import Progress, Settings
from .survey import Survey

__all__ = ["Allocation", "Progress", "Quantizer", "Settings", "Survey", "check_names"]


class Quantizer:
    def __init__(self, survey: Survey, settings: Settings, progress: Progress = lambda *_: None) -> None:
        if any(tensor.trained_range for tensor in survey.graph.tensors()):
            # The weights were trained for nearest rounding, and the frames need not be representative.
            settings = replace(settings, compensate_rounding=False, correct_bias=False)
        if survey.needs_headroom:
            settings = replace(settings, bits=16)
        self.planner = Planner(survey, settings, progress)
        self._fitter = Fitter(survey, settings, progress)

    def build(self, allocation: Allocation) -> Graph:
        """Its inputs and outputs keep their types."""
        return self._fitter.fit(self.planner.plan(allocation))

    def write_ranges(self, allocation: Allocation) -> None:
        planner, settings = self.planner, self.planner.settings
        if settings.range_file:
            formats = planner.plan(allocation).formats
            settings.range_file.write(
                planner.graph, {t: formats[t] for t in planner.rounded if t in formats}, settings.symmetric
            )

"""Post-training quantization. Each folder takes the result of the one before:

formats/    which tensors are in fixed point, and which share a format
ranges/     each one's range, at 8 and at 16 bits
precision/  what each width costs in noise and in time, and so which to take
weights/    the integer weights and biases for those formats
"""

from dataclasses import replace

from ..calibrate.survey import Survey
from ..graph.ir import Graph
from ..progress import Progress
from ..simplify.dead_code import remove_dead_layers
from .formats import choose_formats
from .precision import Planner
from .precision.allocation import Allocation
from .ranges import Ranges
from .settings import Settings
from .weights import Fitter

__all__ = ["Quantizer", "Settings"]


class Quantizer:
    def __init__(self, survey: Survey, settings: Settings, progress: Progress = lambda *_: None) -> None:
        if any(tensor.trained_range for tensor in survey.graph.tensors()):
            # The weights were trained for nearest rounding, and the frames need not be representative.
            settings = replace(settings, compensate_rounding=False, correct_bias=False)
        if survey.needs_headroom:
            settings = replace(settings, bits=16)
        self.survey, self.settings = survey, settings
        self.storage = choose_formats(survey, settings)
        self.ranges = Ranges(survey, self.storage, settings)
        self.planner = Planner(survey, self.storage, self.ranges, settings, progress)
        self._fitter = Fitter(survey, settings, progress)

    def build(self, allocation: Allocation) -> Graph:
        """Its inputs and outputs keep their types."""
        graph = self._fitter.fit(self.planner.plan(allocation))
        if graph.outputs[self.survey.output_count :]:
            del graph.outputs[self.survey.output_count :]
            remove_dead_layers(graph)
        return graph

    def write_ranges(self, allocation: Allocation) -> None:
        if self.settings.range_file:
            formats = self.planner.plan(allocation).formats
            chosen = {tensor: formats[tensor] for tensor in self.storage.rounded if tensor in formats}
            self.settings.range_file.write(self.survey.graph, chosen, self.settings.symmetric)

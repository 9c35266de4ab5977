"""Each group's formats, at 8 and at 16 bits."""

import numpy as np

from ...calibrate.survey import Survey
from ...graph.fixed_point import NARROW, WIDE, Range, format_for
from ...graph.ir import Quantization, Tensor
from ..formats import Storage
from ..formats.sharing import FormatGroup
from ..range_file import Stored
from ..settings import Settings
from .importance import weigh_channels
from .pixels import pixel_range
from .search import Bounds, Choice, function_bounds, plain_range, saturated_bounds, search_range, stretched, wide_range

Formats = dict[Tensor, Quantization]


class Ranges:
    def __init__(self, survey: Survey, storage: Storage, settings: Settings) -> None:
        self._statistics, self._settings, self._producers = survey.statistics, settings, survey.graph.producers()
        trained = (tensor for tensor in storage.rounded if tensor.trained_range)
        self._stored = {tensor: Stored(Range(*np.array(tensor.trained_range)[:, None]), False) for tensor in trained}
        self._stored |= settings.range_file.read(storage.rounded) if settings.range_file else {}
        self.importance = weigh_channels(survey.graph, survey.routes, survey.statistics)
        self._choices: dict[Tensor, Choice] = {}

    def stored(self, group: FormatGroup) -> list[Stored]:
        """The ranges that training or the range file has given, and that replace calibration."""
        return [self._stored[tensor] for tensor in group.rounded if tensor in self._stored]

    def narrow(self, group: FormatGroup, stretch: float = 1.0) -> Formats:
        spans = {tensor: self._choice(tensor).span for tensor in group.rounded}
        if stretch > 1:
            spans = {tensor: stretched(span, stretch, self._bounds(tensor)) for tensor, span in spans.items()}
        return self._formats(group, spans, NARROW)

    def clipping(self, group: FormatGroup) -> float:
        """The error that clipping will add to 8 bits on unseen frames, relative to that of rounding."""
        return sum(self._choice(tensor).risk - 1 for tensor in group.rounded) / max(len(group.rounded), 1)

    def wide(self, group: FormatGroup) -> Formats:
        return self._formats(group, {tensor: self._wide_range(tensor) for tensor in group.rounded}, WIDE)

    def _bounds(self, tensor: Tensor) -> Bounds:
        return saturated_bounds(self._statistics[tensor], function_bounds(self._producers[tensor]))

    def _choice(self, tensor: Tensor) -> Choice:
        if tensor not in self._choices:
            self._choices[tensor] = self._narrow_range(tensor)
        return self._choices[tensor]

    def _narrow_range(self, tensor: Tensor) -> Choice:
        summary, per_channel = self._statistics[tensor], self._settings.channel_ranges
        if tensor in self._stored:
            return Choice(self._stored[tensor].span)
        if not self._settings.search_ranges:
            return Choice(plain_range(summary, per_channel))
        if per_channel and (span := pixel_range(summary)):
            return Choice(span)
        return search_range(summary, self.importance[tensor], self._bounds(tensor), per_channel)

    def _wide_range(self, tensor: Tensor) -> Range:
        if tensor in self._stored:
            return self._stored[tensor].span
        bounds = function_bounds(self._producers[tensor])
        return wide_range(self._statistics[tensor], self.importance[tensor], bounds, self._settings.channel_ranges)

    def _formats(self, group: FormatGroup, spans: dict[Tensor, Range], dtype: np.dtype) -> Formats:
        style = dtype, self._settings.symmetric, self._settings.power_of_two
        return {tensor: format_for(span, *style) for tensor, span in group.unite(spans).items()}

"""Joins ranges, sensitivities and costs into a format for each tensor and a scheme for each convolution."""

from dataclasses import dataclass
from functools import cached_property

from ..ir import Graph, Layer, Quantization, Tensor
from . import costs
from .editing import reals
from .formats import NARROW, WIDE, Range, format_for
from .headroom import stretched, stretches
from .importance import Importance, filter_importance
from .menus import allowed_schemes, noiseless_options, riskless, with_weight_noise
from .names import named_layers
from .precision import Candidate, Menu, Option, allocate
from .prototxt import Stored
from .ranges import Bounds, Choice, function_bounds, plain_range, saturated_bounds, search_range, wide_range
from .running import Frame
from .schemes import Scheme, is_depthwise, multiplies_wide
from .sensitivity import Sensitivity, measure_sensitivity
from .settings import Progress, Settings
from .statistics import Statistics
from .storage import is_integer_conv, is_tiny
from .ties import Group


@dataclass
class Planner:
    graph: Graph
    groups: list[Group]
    tails: set[Tensor]  # held in 16 bits only to save time
    stored: dict[Tensor, Stored]
    statistics: Statistics
    importance: Importance
    settings: Settings

    def plan(self, frames: list[Frame], progress: Progress) -> tuple[dict[Tensor, Quantization], dict[Layer, Scheme]]:
        wide = {group for group in self.groups if self._starts_wide(group)}
        narrow = [group for group in self.groups if group not in wide]
        choices = {tensor: self._narrow_range(tensor) for group in narrow for tensor in group.rounded}
        formats = {tensor: tensor.pinned for tensor in self.graph.tensors() if tensor.pinned}
        for group in narrow:
            formats |= self._formats(group, {tensor: choices[tensor].span for tensor in group.rounded}, False)

        sensitivities = dict.fromkeys(narrow, Sensitivity(0.0, 0.0))
        if self.settings.promote or self.settings.compensate_rounding:
            sensitivities = measure_sensitivity(self.graph, frames, narrow, formats, self.statistics, progress)
        candidates = {group: self._candidate(group, sensitivities[group], choices) for group in narrow}
        noises = {tensor: sensitivities[group].noise for group in narrow for tensor in group.classes}
        menus = {layer: self._menu(layer, formats.get(layer.inputs[0]), noises) for layer in self._convs}
        light = sum(costs.light_cycles(layer, self.statistics) for layer in self.graph.layers if layer not in menus)
        allocation = allocate(menus, candidates, light, self.settings.time_factor)

        kept = {group: sensitivities[group] for group in narrow if group not in allocation.promoted}
        for group, factor in stretches(kept, allocation.noise).items():
            if self.settings.search_ranges and not self._stored_of(group):
                ranges = {t: stretched(choices[t].span, factor, self._bounds(t)) for t in group.rounded}
                formats |= self._formats(group, ranges, False)
        for group in (group for group in self.groups if group in wide or group in allocation.promoted):
            # Float is the safer wide form, and serves wherever no convolution reads the values.
            if self._convs_of(group) or self.tails.intersection(group.classes) or self._stored_of(group):
                formats |= self._formats(group, {tensor: self._wide_range(tensor) for tensor in group.rounded}, True)
            else:
                for tensor in group.classes:
                    formats.pop(tensor, None)
        return formats, {layer: option.scheme for layer, option in allocation.options.items()}

    @cached_property
    def _convs(self) -> list[Layer]:
        return [layer for layer in self.graph.layers if is_integer_conv(layer, self.statistics)]

    @cached_property
    def _producers(self) -> dict[Tensor, Layer]:
        return self.graph.producers()

    @cached_property
    def _consumers(self) -> dict[Tensor, list[Layer]]:
        return self.graph.consumers()

    @cached_property
    def _named_tensors(self) -> set[Tensor]:
        named = {t for layer in named_layers(self.graph, self.settings.wide_outputs) for t in reals(layer.outputs)}
        named.update(tensor for tensor in self.graph.inputs if tensor.onnx_name in self.settings.wide_outputs)
        # Where the named tensor is float anyway, the name means the fixed-point form that is made of it.
        for layer in self.graph.layers:
            if layer.kind in ("elementwise", "transpose") and not layer.function and layer.inputs[0] in named:
                named.update(layer.outputs)
        return named

    @cached_property
    def _named_weights(self) -> set[Layer]:
        return set(named_layers(self.graph, self.settings.wide_outputs + self.settings.wide_weights))

    def _convs_of(self, group: Group) -> list[Layer]:
        return [r for t in group.classes for r in self._consumers[t] if r.kind == "conv" and r.inputs[0] is t]

    def _stored_of(self, group: Group) -> list[Stored]:
        return [self.stored[tensor] for tensor in group.rounded if tensor in self.stored]

    def _starts_wide(self, group: Group) -> bool:
        if self.settings.bits == 16 or any(t in self.tails or t in self._named_tensors for t in group.classes):
            return True
        if stored := self._stored_of(group):
            return any(entry.wide for entry in stored)
        convs = self._convs_of(group)
        first = bool(convs) and all(multiplies_wide(layer) and not is_depthwise(layer) for layer in convs)
        return self.settings.promote and (first or all(is_tiny(self.statistics[tensor]) for tensor in group.classes))

    def _bounds(self, tensor: Tensor) -> Bounds:
        return saturated_bounds(self.statistics[tensor], function_bounds(self._producers[tensor]))

    def _narrow_range(self, tensor: Tensor) -> Choice:
        summary, per_channel = self.statistics[tensor], self.settings.channel_ranges
        if tensor in self.stored:
            return Choice(self.stored[tensor].span)
        if not self.settings.search_ranges:
            return Choice(plain_range(summary, per_channel))
        return search_range(summary, self.importance[tensor], self._bounds(tensor), per_channel)

    def _wide_range(self, tensor: Tensor) -> Range:
        if tensor in self.stored:
            return self.stored[tensor].span
        bounds = function_bounds(self._producers[tensor])
        return wide_range(self.statistics[tensor], self.importance[tensor], bounds, self.settings.channel_ranges)

    def _formats(self, group: Group, ranges: dict[Tensor, Range], wide: bool) -> dict[Tensor, Quantization]:
        style = WIDE if wide else NARROW, self.settings.symmetric, self.settings.power_of_two
        return {tensor: format_for(span, *style) for tensor, span in group.unite(ranges).items()}

    def _candidate(self, group: Group, sensitivity: Sensitivity, choices: dict[Tensor, Choice]) -> Candidate:
        convs = self._convs_of(group)
        clipping = sum(choices[tensor].risk - 1 for tensor in group.rounded) / max(len(group.rounded), 1)
        written = sum(self.statistics[tensor].size for tensor in group.rounded)
        read = sum(self.statistics[tensor].size * len(self._consumers[tensor]) for tensor in group.classes)
        cycles = (written * costs.WIDE_STORE_CYCLES + read * costs.WIDE_LOAD_CYCLES) * (
            1 if convs else costs.FLOAT_TRAFFIC
        )
        promotable = self.settings.promote and not self._stored_of(group)
        return Candidate(sensitivity.noise * (sensitivity.inexact + clipping), cycles, convs, promotable)

    def _menu(self, layer: Layer, form: Quantization | None, noises: dict[Tensor, float]) -> Menu:
        def options(wide_input: bool) -> list[Option]:
            schemes = allowed_schemes(layer, wide_input, layer in self._named_weights, self.settings, self.statistics)
            return noiseless_options(layer, schemes, wide_input, self.statistics)

        if form is None or form.dtype == WIDE:
            wide = riskless(options(True), layer)
            return Menu(wide, wide)
        if layer.inputs[0] not in noises:  # pinned, and so not probed
            return Menu(riskless(options(False), layer), riskless(options(True), layer))
        filters = filter_importance(layer, self.importance, self.statistics)
        probe = layer, form, noises[layer.inputs[0]], filters, self.statistics
        return Menu(with_weight_noise(options(False), *probe), with_weight_noise(options(True), *probe))

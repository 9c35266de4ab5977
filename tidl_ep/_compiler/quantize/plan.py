"""Joins ranges, sensitivities and costs into offers, and turns an allocation into formats and schemes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..ir import Layer, Quantization, Tensor
from . import costs
from .delicate import keep_delicate_in_float
from .editing import reals
from .formats import NARROW, WIDE, Range, format_for
from .headroom import stretched, stretches
from .importance import filter_importance, weigh_channels
from .menus import WeightNoise, allowed_schemes, noiseless_options, riskless
from .names import named_layers
from .precision import NEGLIGIBLE_NOISE, Allocation, Offer, Offers, Option, Width, within_budget
from .prototxt import Stored
from .ranges import Bounds, Choice, function_bounds, plain_range, saturated_bounds, search_range, wide_range
from .schemes import Scheme, is_depthwise, multiplies_wide
from .sensitivity import Sensitivity, measure_sensitivity
from .settings import Progress, Settings
from .storage import choose_storage, huge_tails, is_integer_conv, is_tiny
from .survey import Survey
from .ties import Group, tie_channels
from .unseen import make_room

NOT_PROPORTIONAL = 3e-3  # 8-bit noise this large says little of what 16 bits leave
WIDE_SHARE = 2.0**-11  # of the 8-bit noise: 256 times the codes, over a symmetric range with headroom


class Plan(NamedTuple):
    formats: dict[Tensor, Quantization]
    schemes: dict[Layer, Scheme]  # a convolution without one stays in float


class Planner:
    def __init__(self, survey: Survey, settings: Settings, progress: Progress) -> None:
        self.survey, self.settings, self._progress = survey, settings, progress
        self.graph, self.statistics = graph, statistics = survey.graph, survey.statistics
        keep_delicate_in_float(graph, statistics)
        self._roomy, self.doubts = make_room(survey, settings.promote)
        fixed = choose_storage(graph, statistics)
        self._tails = huge_tails(graph, fixed, statistics)  # held in 16 bits only to save time
        fixed |= self._tails
        self._producers, self._consumers = graph.producers(), graph.consumers()

        # Prescribed weights cannot absorb a scale for each input channel.
        uniform = fixed if settings.symmetric else {layer.inputs[0] for layer in graph.layers if layer.pinned_weights}
        self._groups = tie_channels(graph, fixed, survey.routes, uniform)
        self.rounded = [tensor for group in self._groups for tensor in group.rounded]
        self._stored = {
            t: Stored(Range(*np.array(t.trained_range)[:, None]), False) for t in self.rounded if t.trained_range
        }
        self._stored |= settings.range_file.read(self.rounded) if settings.range_file else {}
        self.importance = weigh_channels(graph, survey.routes, statistics)

        narrow = [group for group in self._groups if not self._starts_wide(group)]
        self._choices = {tensor: self._narrow_range(tensor) for group in narrow for tensor in group.rounded}
        self._narrow = {group: self._narrow_formats(group, 1.0) for group in narrow}
        self._narrow_probes = dict.fromkeys(narrow, Sensitivity(0.0, 0.0))
        self._wide_probes: dict[Group, Sensitivity] = {}
        if settings.promote or settings.compensate_rounding:
            self._narrow_probes = self._probe(self._narrow)
        light = (layer for layer in graph.layers if not is_integer_conv(layer))
        self.other_cycles = 1 + sum(costs.other_cycles(layer, statistics) for layer in light)
        self._weight_noises: dict[tuple[Layer, Width], WeightNoise] = {}
        self.default = within_budget(self._all_offers(Width.WIDE), self.other_cycles, settings.time_factor)
        self._stretched = self._with_headroom(self.default)

    @cached_property
    def offers(self) -> list[Offers]:
        """With float among them. Pricing that takes more probes, which the default allocation can do without."""
        if self.settings.promote:
            probes = self._narrow_probes
            doubtful = [g for g in self._groups if g not in probes or probes[g].noise > NOT_PROPORTIONAL]
            self._wide_probes = self._probe({group: self._wide_formats(group) for group in doubtful})
        return self._all_offers(Width.FLOAT)

    def plan(self, allocation: Allocation) -> Plan:
        formats = {tensor: tensor.pinned for tensor in self.graph.tensors() if tensor.pinned}
        for group, pick in zip(self._groups, allocation.picks, strict=False):
            if pick.width == Width.NARROW:
                formats |= self._stretched.get(group) or self._narrow[group]
            elif pick.width == Width.WIDE:
                formats |= self._wide_formats(group)
        schemes = (pair for pick in allocation.picks for pair in pick.schemes.items())
        return Plan(formats, {layer: scheme for layer, scheme in schemes if scheme})

    def narrow_tensors(self) -> dict[Tensor, float]:
        """Those that start in 8 bits, with the noise that their rounding makes; 0 where that was not measured."""
        return {
            t: probe.noise / len(group.rounded) for group, probe in self._narrow_probes.items() for t in group.rounded
        }

    def _probe(self, formats: dict[Group, dict[Tensor, Quantization]]) -> dict[Group, Sensitivity]:
        merged = {tensor: form for forms in formats.values() for tensor, form in forms.items()}
        return measure_sensitivity(self.survey, list(formats), merged, self._progress)

    def _with_headroom(self, allocation: Allocation) -> dict[Group, dict[Tensor, Quantization]]:
        picks = zip(self._groups, allocation.picks, strict=False)
        kept = {group: self._narrow_probes[group] for group, pick in picks if pick.width == Width.NARROW}
        noise = min(allocation.noise + NEGLIGIBLE_NOISE, self.settings.tolerable_noise)
        return {
            group: self._narrow_formats(group, factor)
            for group, factor in stretches(kept, noise).items()
            if self.settings.search_ranges and not self._stored_of(group)
        }

    @cached_property
    def _named_tensors(self) -> set[Tensor]:
        named = {t for layer in named_layers(self.graph, self.settings.wide_outputs) for t in reals(layer.outputs)}
        named.update(tensor for tensor in self.graph.inputs if tensor.onnx_name in self.settings.wide_outputs)
        named |= self._roomy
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
        return [self._stored[tensor] for tensor in group.rounded if tensor in self._stored]

    def _starts_wide(self, group: Group) -> bool:
        if self.settings.bits == 16 or any(t in self._tails or t in self._named_tensors for t in group.classes):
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
        if tensor in self._stored:
            return Choice(self._stored[tensor].span)
        if not self.settings.search_ranges:
            return Choice(plain_range(summary, per_channel))
        return search_range(summary, self.importance[tensor], self._bounds(tensor), per_channel)

    def _wide_range(self, tensor: Tensor) -> Range:
        if tensor in self._stored:
            return self._stored[tensor].span
        bounds = function_bounds(self._producers[tensor])
        return wide_range(self.statistics[tensor], self.importance[tensor], bounds, self.settings.channel_ranges)

    def _narrow_formats(self, group: Group, factor: float) -> dict[Tensor, Quantization]:
        spans = {tensor: self._choices[tensor].span for tensor in group.rounded}
        if factor > 1:
            spans = {tensor: stretched(span, factor, self._bounds(tensor)) for tensor, span in spans.items()}
        return self._formats(group, spans, NARROW)

    def _wide_formats(self, group: Group) -> dict[Tensor, Quantization]:
        return self._formats(group, {tensor: self._wide_range(tensor) for tensor in group.rounded}, WIDE)

    def _formats(self, group: Group, ranges: dict[Tensor, Range], dtype: np.dtype) -> dict[Tensor, Quantization]:
        style = dtype, self.settings.symmetric, self.settings.power_of_two
        return {tensor: format_for(span, *style) for tensor, span in group.unite(ranges).items()}

    def _all_offers(self, widest: Width) -> list[Offers]:
        """For each group, and then for each convolution whose input has a prescribed format."""
        offers = [{w: self._offer(group, w) for w in self._widths(group, widest)} for group in self._groups]
        for layer in filter(is_integer_conv, self.graph.layers):
            if form := layer.inputs[0].pinned:
                width = Width.WIDE if form.dtype == WIDE else Width.NARROW
                offers.append({width: Offer(0.0, 0.0, {layer: riskless(self._noiseless(layer, width), layer)})})
        return list(offers)

    def _widths(self, group: Group, widest: Width) -> list[Width]:
        settings, stored, has_convs = self.settings, self._stored_of(group), bool(self._convs_of(group))
        widths = [Width.NARROW] if group in self._narrow else []
        may_widen = settings.promote and not stored
        # Float is the safer wide form, and serves wherever no convolution reads the values.
        wide = Width.WIDE if has_convs or stored or self._tails.intersection(group.classes) else Width.FLOAT
        widths += [wide] if may_widen or not widths else []
        if may_widen and wide < widest and not (has_convs and settings.weight_bits):
            widths.append(widest)
        return widths

    def _offer(self, group: Group, width: Width) -> Offer:
        convs = self._convs_of(group)
        written = sum(self.statistics[tensor].size for tensor in group.rounded)
        read = sum(self.statistics[tensor].size * len(self._consumers[tensor]) for tensor in group.classes)
        traffic = written * costs.WIDE_STORE_CYCLES + read * costs.WIDE_LOAD_CYCLES
        cycles = traffic * (0, 1, costs.FLOAT_TRAFFIC)[width]
        return Offer(cycles, self._noise(group, width), {layer: self._options(layer, group, width) for layer in convs})

    def _noise(self, group: Group, width: Width) -> float:
        if width == Width.NARROW:
            clipping = sum(self._choices[t].risk - 1 for t in group.rounded) / max(len(group.rounded), 1)
            return self._narrow_probes[group].noise * (self._narrow_probes[group].inexact + clipping)
        if width == Width.FLOAT:
            return 0.0
        if group in self._wide_probes:
            return self._wide_probes[group].noise
        return self._narrow_probes[group].noise * WIDE_SHARE if group in self._narrow else 0.0

    def _noiseless(self, layer: Layer, width: Width) -> list[Option]:
        wide = width == Width.WIDE
        schemes = allowed_schemes(layer, wide, layer in self._named_weights, self.settings, self.statistics)
        return noiseless_options(layer, schemes, wide, self.statistics)

    def _options(self, layer: Layer, group: Group, width: Width) -> list[Option]:
        if width == Width.FLOAT:
            return [Option(None, costs.other_cycles(layer, self.statistics), 0.0)]
        probed = Width.WIDE if width == Width.WIDE and group in self._wide_probes else Width.NARROW
        if probed == Width.NARROW and group not in self._narrow:
            return riskless(self._noiseless(layer, width), layer)
        if (layer, probed) not in self._weight_noises:
            forms = self._narrow[group] if probed == Width.NARROW else self._wide_formats(group)
            noise = (self._narrow_probes if probed == Width.NARROW else self._wide_probes)[group].noise
            filters = filter_importance(layer, self.importance, self.statistics)
            estimate = WeightNoise(layer, forms[layer.inputs[0]], noise, filters, self.statistics)
            self._weight_noises[layer, probed] = estimate
        return [self._weight_noises[layer, probed].priced(option) for option in self._noiseless(layer, width)]

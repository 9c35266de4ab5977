"""Prices each width of each group in noise and in time, and turns an allocation into formats and schemes."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

from ...calibrate.survey import Survey
from ...graph.fixed_point import WIDE
from ...graph.ir import Layer, Tensor
from ...progress import Progress
from ..formats import Storage
from ..formats.names import named_layers
from ..formats.schemes import Scheme, is_depthwise, multiplies_wide
from ..formats.sharing import FormatGroup
from ..formats.storage import is_integer_conv, is_tiny
from ..ranges import Formats, Ranges
from ..ranges.importance import filter_importance
from ..ranges.pixels import lies_on_grid, nudge_for
from ..settings import Settings
from .allocation import NEGLIGIBLE_NOISE, Allocation, Offer, Offers, Option, Width, within_budget
from .attention import suits_integers
from .compensation import uncompensated_shares
from .costs import FLOAT_TRAFFIC, Costs
from .headroom import stretches
from .sensitivity import Sensitivity, measure_sensitivity
from .weight_options import USUAL_SHARE, WeightNoise, allowed_schemes, noiseless_options, riskless

NOT_PROPORTIONAL = 3e-3  # 8-bit noise this large says little of what 16 bits leave
WIDE_SHARE = 2.0**-11  # of the 8-bit noise: 256 times the codes, over a symmetric range with headroom


class Plan(NamedTuple):
    formats: Formats
    schemes: dict[Layer, Scheme]  # a convolution without one stays in float
    nudges: Mapping[Tensor, float] = {}  # added before rounding, to a tensor and so to its copies
    integer_attention: Collection[Layer] = ()


class Planner:
    def __init__(
        self, survey: Survey, storage: Storage, ranges: Ranges, settings: Settings, progress: Progress
    ) -> None:
        self._survey, self._storage, self._ranges = survey, storage, ranges
        self._settings, self._progress = settings, progress
        self._graph, self._statistics, self._consumers = survey.graph, survey.statistics, survey.graph.consumers()
        self._costs = Costs(settings.families, survey.shapes)
        self._named_weights = set(named_layers(survey.graph, settings.wide_outputs + settings.wide_weights))

        self._narrow = {group: ranges.narrow(group) for group in storage.groups if not self._starts_wide(group)}
        self._narrow_probes = dict.fromkeys(self._narrow, Sensitivity(0.0, 0.0))
        self._wide_probes: dict[FormatGroup, Sensitivity] = {}
        if settings.promote or settings.compensate_rounding:
            self._narrow_probes = self._probe(self._narrow)
        for group, forms in self._narrow.items():
            if all(lies_on_grid(self._statistics[tensor], forms[tensor]) for tensor in group.rounded):
                self._narrow_probes[group] = self._narrow_probes[group]._replace(inexact=0.0)
        narrow = {tensor: form for forms in self._narrow.values() for tensor, form in forms.items()}
        self._shares = uncompensated_shares(survey, narrow) if settings.compensate_rounding and narrow else {}
        light = (layer for layer in survey.graph.layers if not is_integer_conv(layer))
        self.other_cycles = 1 + sum(self._costs.in_float(layer) for layer in light)
        self._weight_noises: dict[tuple[Layer, Width], WeightNoise] = {}
        self.default = within_budget(self._all_offers(Width.WIDE), self.other_cycles, settings.time_factor)
        self._stretched = self._with_headroom(self.default)

    @cached_property
    def offers(self) -> list[Offers]:
        """With float among them. Pricing that takes more probes, which the default allocation can do without."""
        if self._settings.promote:
            probes = self._narrow_probes
            doubtful = [g for g in self._storage.groups if g not in probes or probes[g].noise > NOT_PROPORTIONAL]
            self._wide_probes = self._probe({group: self._ranges.wide(group) for group in doubtful})
        return self._all_offers(Width.FLOAT)

    def plan(self, allocation: Allocation) -> Plan:
        formats = {tensor: tensor.prescribed for tensor in self._graph.tensors() if tensor.prescribed}
        nudges: dict[Tensor, float] = {}
        for group, pick in zip(self._storage.groups, allocation.picks, strict=False):
            if pick.width == Width.NARROW:
                formats |= self._stretched.get(group) or self._narrow[group]
                if nudge := min((nudge_for(self._statistics[t], formats[t]) for t in group.rounded), default=0.0):
                    nudges |= dict.fromkeys(group.classes, nudge)
            elif pick.width == Width.WIDE:
                formats |= self._ranges.wide(group)
        schemes = (pair for pick in allocation.picks for pair in pick.schemes.items())
        noise = allocation.noise
        attention = {layer for layer in self._graph.layers if suits_integers(layer, self._statistics, noise)}
        return Plan(formats, {layer: scheme for layer, scheme in schemes if scheme}, nudges, attention)

    def narrow_tensors(self) -> dict[Tensor, float]:
        """Those that start in 8 bits, with the noise that their rounding makes; 0 where that was not measured."""
        return {
            t: probe.noise / len(group.rounded) for group, probe in self._narrow_probes.items() for t in group.rounded
        }

    def _probe(self, formats: dict[FormatGroup, Formats]) -> dict[FormatGroup, Sensitivity]:
        merged = {tensor: form for forms in formats.values() for tensor, form in forms.items()}
        return measure_sensitivity(self._survey, list(formats), merged, self._progress)

    def _with_headroom(self, allocation: Allocation) -> dict[FormatGroup, Formats]:
        picks = zip(self._storage.groups, allocation.picks, strict=False)
        kept = {group: self._narrow_probes[group] for group, pick in picks if pick.width == Width.NARROW}
        noise = min(allocation.noise + NEGLIGIBLE_NOISE, self._settings.tolerable_noise)
        return {
            group: self._ranges.narrow(group, factor)
            for group, factor in stretches(kept, noise).items()
            if self._settings.search_ranges and not self._ranges.stored(group)
        }

    def _convs_of(self, group: FormatGroup) -> list[Layer]:
        return [r for t in group.classes for r in self._consumers[t] if r.has_weights and r.inputs[0] is t]

    def _starts_wide(self, group: FormatGroup) -> bool:
        settings, storage = self._settings, self._storage
        if settings.bits == 16 or any(t in storage.tails or t in storage.never_narrow for t in group.classes):
            return True
        if stored := self._ranges.stored(group):
            return any(entry.wide for entry in stored)
        convs = self._convs_of(group)
        first = bool(convs) and all(multiplies_wide(layer) and not is_depthwise(layer) for layer in convs)
        return settings.promote and (first or all(is_tiny(self._statistics[tensor]) for tensor in group.classes))

    def _all_offers(self, widest: Width) -> list[Offers]:
        """For each group, and then for each convolution whose input has a prescribed format."""
        offers = [{w: self._offer(group, w) for w in self._widths(group, widest)} for group in self._storage.groups]
        for layer in filter(is_integer_conv, self._graph.layers):
            if form := layer.inputs[0].prescribed:
                width = Width.WIDE if form.dtype == WIDE else Width.NARROW
                offers.append({width: Offer(0.0, 0.0, {layer: riskless(self._noiseless(layer, width), layer)})})
        return list(offers)

    def _widths(self, group: FormatGroup, widest: Width) -> list[Width]:
        settings, stored, has_convs = self._settings, self._ranges.stored(group), bool(self._convs_of(group))
        widths = [Width.NARROW] if group in self._narrow else []
        may_widen = settings.promote and not stored
        # Float is the safer wide form, and serves wherever no convolution reads the values.
        wide = Width.WIDE if has_convs or stored or self._storage.tails.intersection(group.classes) else Width.FLOAT
        widths += [wide] if may_widen or not widths else []
        if may_widen and wide < widest and not (has_convs and settings.weight_bits):
            widths.append(widest)
        return widths

    def _offer(self, group: FormatGroup, width: Width) -> Offer:
        convs = self._convs_of(group)
        written = sum(self._statistics[tensor].size for tensor in group.rounded)
        read = sum(self._statistics[tensor].size * len(self._consumers[tensor]) for tensor in group.classes)
        cycles = self._costs.widening(written, read) * (0, 1, FLOAT_TRAFFIC)[width]
        return Offer(cycles, self._noise(group, width), {layer: self._options(layer, group, width) for layer in convs})

    def _noise(self, group: FormatGroup, width: Width) -> float:
        if width == Width.NARROW:
            probe = self._narrow_probes[group]
            return probe.noise * (probe.inexact + self._ranges.clipping(group))
        if width == Width.FLOAT:
            return 0.0
        if group in self._wide_probes:
            return self._wide_probes[group].noise
        return self._narrow_probes[group].noise * WIDE_SHARE if group in self._narrow else 0.0

    def _noiseless(self, layer: Layer, width: Width) -> list[Option]:
        wide = width == Width.WIDE
        schemes = allowed_schemes(layer, wide, layer in self._named_weights, self._settings, self._statistics)
        return noiseless_options(layer, schemes, wide, self._costs)

    def _options(self, layer: Layer, group: FormatGroup, width: Width) -> list[Option]:
        if width == Width.FLOAT:
            return [Option(None, self._costs.in_float(layer), 0.0)]
        probed = Width.WIDE if width == Width.WIDE and group in self._wide_probes else Width.NARROW
        if probed == Width.NARROW and group not in self._narrow:
            return riskless(self._noiseless(layer, width), layer)
        if (layer, probed) not in self._weight_noises:
            forms = self._narrow[group] if probed == Width.NARROW else self._ranges.wide(group)
            noise = (self._narrow_probes if probed == Width.NARROW else self._wide_probes)[group].noise
            filters = filter_importance(layer, self._ranges.importance, self._statistics)
            estimate = WeightNoise(
                layer, forms[layer.inputs[0]], noise, filters, self._statistics, self._shares.get(layer, USUAL_SHARE)
            )
            self._weight_noises[layer, probed] = estimate
        return [self._weight_noises[layer, probed].priced(option) for option in self._noiseless(layer, width)]

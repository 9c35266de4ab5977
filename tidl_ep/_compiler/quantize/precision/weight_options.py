"""Lists the schemes that a convolution may take, each with its time and its share of the outputs' noise."""

import numpy as np

from ...calibrate.statistics import Statistics
from ...graph.ir import Layer, Quantization
from ..formats.schemes import (
    BYTES,
    DEPTHS,
    SUMMABLE_DENSE,
    WIDE_DENSE,
    WIDE_DEPTHWISE,
    Scheme,
    choose_scales,
    folded_weights,
    is_depthwise,
    multiplies_wide,
    tap_shape,
)
from ..formats.storage import is_tiny
from ..settings import Settings
from .allocation import Option
from .costs import Costs

SAMPLED_FILTERS = 64
MANY_WEIGHTS = 2**18  # from here, a layer with few rows is bound by their bytes
LONGEST_SUMMABLE = 4096  # weights in a filter; a longer one would get under 7 bits
SAFELY_SUMMABLE = 256  # these keep about 11 bits
SMALLEST_FELT_WEIGHT = 2.0**-111  # below this, even 16-bit scales would be subnormal
CLEARLY = 0.9  # of another scheme's time
USUAL_SHARE = 0.5  # of the weights' errors, which compensation leaves
LIKENESS = 1.4  # they are alike from pixel to pixel, and so harm more than white noise of their energy


def allowed_schemes(
    layer: Layer, wide_input: bool, named: bool, settings: Settings, statistics: Statistics
) -> list[Scheme]:
    """`named` says that the user asked for 16-bit weights."""
    wide = WIDE_DEPTHWISE if is_depthwise(layer) else WIDE_DENSE
    if named:
        return [wide]
    if settings.weight_bits not in (None, 8):
        return [Scheme(settings.weight_bits or 8)]
    if settings.weight_bits is None and settings.bits == 16:
        return [wide]
    if multiplies_wide(layer):
        if settings.weight_bits or not settings.compensate_rounding:
            return [BYTES]
        return [wide, BYTES] if is_depthwise(layer) and not wide_input else [wide]
    if wide_input:
        streamed = is_tiny(statistics[layer.inputs[0]]) and layer.attributes["weights"].size >= MANY_WEIGHTS
        if streamed or settings.weight_bits:
            return [BYTES] if settings.weight_bits else [BYTES, wide]
        short = layer.attributes["weights"][0].size <= LONGEST_SUMMABLE
        return [wide, SUMMABLE_DENSE, BYTES] if short and settings.compensate_rounding else [wide]
    if not settings.compensate_rounding or layer.prescribed_weights:
        return [BYTES]
    return [BYTES, *(Scheme(8, depth) for depth in DEPTHS)]


def noiseless_options(layer: Layer, schemes: list[Scheme], wide_input: bool, costs: Costs) -> list[Option]:
    options = [Option(scheme, costs.integer_conv(layer, scheme, wide_input), 0.0) for scheme in schemes]
    # Only a dot product makes 8-bit weights quicker than wide ones, in a depthwise layer or on a 16-bit input.
    if is_depthwise(layer) and options[0].cycles <= options[-1].cycles:
        return options[:1]
    return options[:-1] if SUMMABLE_DENSE in schemes and options[-1].cycles > CLEARLY * options[-2].cycles else options


def riskless(options: list[Option], layer: Layer) -> list[Option]:
    """Those that are fine enough to take without knowing their noise."""
    short = layer.attributes["weights"][0].size <= SAFELY_SUMMABLE
    if any(option.scheme == SUMMABLE_DENSE for option in options):
        return options[: 2 if short else 1]
    return [option for option in options if option.scheme and option.scheme.depth <= 1]


class WeightNoise:
    """Estimates a scheme's noise from the measured noise of the input's rounding, which takes the same way out."""

    def __init__(
        self,
        layer: Layer,
        form: Quantization,
        input_noise: float,
        filters: np.ndarray,
        statistics: Statistics,
        share: float,
    ) -> None:
        summary, groups = statistics[layer.inputs[0]], layer.attributes["groups"]
        sample = slice(None, None, -(-len(filters) // SAMPLED_FILTERS))
        weights = folded_weights(layer, form)[sample]
        # Grouped layers are taken as if each filter read the mean group.
        active, variance = (
            np.resize(values, groups * weights.shape[3]).reshape(groups, -1).mean(axis=0)
            for values in (summary.active, summary.variance / form.scales.astype(np.float64) ** 2)
        )
        # Training can leave filters too small for any scale. They round to zero, which is no error worth a price.
        felt = np.where(np.abs(weights).max(axis=(1, 2, 3)) > SMALLEST_FELT_WEIGHT, filters[sample], 0)
        from_input = felt @ np.einsum("ohwc,ohwc,c->o", weights, weights, active, dtype=np.float64) / 12
        self._exposure = None
        if from_input:
            self._exposure = LIKENESS * share * input_noise / from_input * variance.mean() * weights[0].size * felt
        self._weights = weights.reshape(-1, *tap_shape(layer)[1:])
        self._known: dict[Scheme, float] = {}

    def priced(self, option: Option) -> Option:
        assert option.scheme is not None
        if self._exposure is None:  # the input never stirred, so nothing speaks for coarse weights
            return option._replace(noise=float(option.scheme.depth))
        if option.scheme not in self._known:
            self._known[option.scheme] = self._exposure @ choose_scales(self._weights, option.scheme, True)[1]
        return option._replace(noise=self._known[option.scheme])

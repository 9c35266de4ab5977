"""A static model of run time, in cycles of an AVX2 core, so that artifacts never depend on timings."""

import numpy as np

from ...calibrate.statistics import Statistics
from ...graph.ir import Layer, Step
from ...graph.queries import reals, variables
from ..formats.schemes import BYTES, Scheme, is_depthwise, multiplies_wide, suits_winograd

# Multiply-accumulates in a cycle.
DENSE_RATES = {0: 22, 1: 28, 2: 35, 4: 39}  # by depth
WIDE_RATE = 22
CARRYING_RATE = 18  # for sums that may pass 32 bits
DEPTHWISE_RATE = 10
FLOAT_RATE = 10
FLOAT_DEPTHWISE_RATE = 3
WINOGRAD_RATE = 24  # of its own, fewer, products

WINOGRAD_TRANSFORM = 10  # cycles for one channel of one tile
WEIGHT_BYTES_PER_CYCLE = 10
ELEMENT_CYCLES = 0.3  # to finish and store a result, or for a light layer to pass over a value
CURVE_CYCLES = 0.6  # more, for a function that cannot be done in the registers of a convolution
WIDE_STORE_CYCLES = 0.35  # more than for 8 bits
WIDE_LOAD_CYCLES = 0.05
FLOAT_TRAFFIC = 3  # times those two


def conv_cycles(layer: Layer, scheme: Scheme, wide_input: bool, statistics: Statistics) -> float:
    weights, results = layer.attributes["weights"], statistics[layer.outputs[0]].size
    products, finishing = results * weights[0].size, results * (ELEMENT_CYCLES + _function_cycles(layer))
    if is_depthwise(layer):
        return finishing + products / DEPTHWISE_RATE
    if wide_input and scheme.bits > 8 and not scheme.summable:
        rate = CARRYING_RATE
    elif wide_input or scheme.bits > 8 or multiplies_wide(layer):
        rate = WIDE_RATE
    elif scheme == BYTES and suits_winograd(layer):
        return finishing + _winograd_cycles(weights.shape, statistics[layer.outputs[0]].shape)
    else:
        rate = DENSE_RATES[scheme.depth]
    return finishing + products / rate + weights.size * scheme.dtype.itemsize / WEIGHT_BYTES_PER_CYCLE


def _light_cycles(layer: Layer, statistics: Statistics) -> float:
    return ELEMENT_CYCLES * max((statistics[t].size for t in reals(variables(layer) + layer.outputs)), default=0)


def other_cycles(layer: Layer, statistics: Statistics) -> float:
    """For any layer that computes in float."""
    results = statistics[layer.outputs[0]].size if layer.kind == "conv" else 0
    products = results and results * layer.attributes["weights"][0].size
    streaming = results and layer.attributes["weights"].nbytes / WEIGHT_BYTES_PER_CYCLE
    rate = FLOAT_DEPTHWISE_RATE if results and is_depthwise(layer) else FLOAT_RATE
    return products / rate + streaming + _light_cycles(layer, statistics) + results * _function_cycles(layer)


def probing_cycles(layer: Layer, statistics: Statistics) -> float:
    """For a layer that calibration runs alone."""
    return other_cycles(layer, statistics) + 9 * _light_cycles(layer, statistics) + 1e5


def _function_cycles(layer: Layer) -> float:
    steps = {item.op for item in layer.function.walk() if isinstance(item, Step)} if layer.function else set()
    return 0.0 if steps <= {"result", "add", "clamp"} else CURVE_CYCLES


def _winograd_cycles(weights: tuple[int, ...], image: tuple[int, ...]) -> float:
    filters, channels = weights[0], weights[3]
    tiles = image[0] * np.prod(np.ceil(np.array(image[1:3]) / 4))
    transformed = 36 * filters * channels
    per_tile = transformed / WINOGRAD_RATE + WINOGRAD_TRANSFORM * (filters + channels)
    return float(tiles * per_tile + 2 * transformed / WEIGHT_BYTES_PER_CYCLE)

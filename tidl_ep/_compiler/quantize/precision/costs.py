"""A static model of run time, in cycles of one core, so that artifacts never depend on timings.

The methods and their rates are the engine's, from the descriptor of one kernel family.
"""

import math

from .... import _engine
from ...calibrate.statistics import Statistics
from ...graph.ir import Layer, Step
from ...graph.queries import reals, variables
from ..formats.schemes import Scheme

FAMILY = "avx2"  # whatever CPU compiles

_DESCRIPTOR = _engine.known_families()[FAMILY]
WIDE_STORE_CYCLES = _DESCRIPTOR["wide_store_cycles"]
WIDE_LOAD_CYCLES = _DESCRIPTOR["wide_load_cycles"]
FLOAT_TRAFFIC = 3  # times those two


def conv_cycles(layer: Layer, scheme: Scheme, wide_input: bool, statistics: Statistics) -> float:
    finishing = statistics[layer.outputs[0]].size * (_DESCRIPTOR["element_cycles"] + _function_cycles(layer))
    return finishing + _sum_cycles(layer, scheme, 16 if wide_input else 8, statistics)


def other_cycles(layer: Layer, statistics: Statistics) -> float:
    """For any layer that computes in float."""
    if layer.kind != "conv":
        return _light_cycles(layer, statistics)
    curve = statistics[layer.outputs[0]].size * _function_cycles(layer)
    return _sum_cycles(layer, Scheme(32), 32, statistics) + _light_cycles(layer, statistics) + curve


def probing_cycles(layer: Layer, statistics: Statistics) -> float:
    """For a layer that calibration runs alone."""
    return other_cycles(layer, statistics) + 9 * _light_cycles(layer, statistics) + 1e5


def _sum_cycles(layer: Layer, scheme: Scheme, input_bits: int, statistics: Statistics) -> float:
    attributes, pixels = layer.attributes, statistics[layer.outputs[0]].shape[:-1]
    return _engine.conv_cost(
        FAMILY,
        attributes["weights"].shape,
        attributes["groups"],
        attributes["strides"],
        attributes["dilations"],
        pixels if len(pixels) == 3 else (1, 1, math.prod(pixels)),
        input_bits=input_bits,
        weight_bits=scheme.bits,
        depth=scheme.depth,
        wide=input_bits > 8 and scheme.bits > 8 and not scheme.summable,
        winograd_tile=4 if scheme.bits == 8 else 0,
    )[1]


def _light_cycles(layer: Layer, statistics: Statistics) -> float:
    largest = max((statistics[t].size for t in reals(variables(layer) + layer.outputs)), default=0)
    return _DESCRIPTOR["element_cycles"] * largest


def _function_cycles(layer: Layer) -> float:
    steps = {item.op for item in layer.function.walk() if isinstance(item, Step)} if layer.function else set()
    return 0.0 if steps <= {"result", "add", "clamp"} else _DESCRIPTOR["curve_cycles"]

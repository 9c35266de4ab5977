"""A static model of run time, in cycles of one core, so that artifacts never depend on timings.

The methods and their rates are the engine's, from the descriptors of kernel families. Several give their mean.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from .... import _engine
from ...graph.ir import FLOAT, Layer, Step, Tensor
from ...graph.queries import reals, variables
from ..formats.schemes import SUM_LIMIT, Scheme

FLOAT_TRAFFIC = 3  # times what 16 bits add to 8


class Costs:
    def __init__(self, families: Sequence[str], shapes: Mapping[Tensor, tuple[int, ...]]) -> None:
        self._families, self._shapes = families, shapes
        rates: list[Mapping[str, Any]] = [_engine.known_families()[family] for family in families]
        self._rates = {name: fmean(each[name] for each in rates) for name in rates[0]}

    def integer_conv(self, layer: Layer, scheme: Scheme, wide_input: bool) -> float:
        finishing = self._size(layer.outputs[0]) * (self._rates["element_cycles"] + self._function(layer))
        return finishing + self._sums(layer, scheme, 16 if wide_input else 8)

    def in_float(self, layer: Layer) -> float:
        if not layer.has_weights:
            return self._light(layer)
        curve = self._size(layer.outputs[0]) * self._function(layer)
        return self._sums(layer, Scheme(32), 32) + self._light(layer) + curve

    def widening(self, written: int, read: int) -> float:
        """What it adds to write and to read so many elements in 16 bits."""
        return written * self._rates["wide_store_cycles"] + read * self._rates["wide_load_cycles"]

    def probing(self, layer: Layer) -> float:
        """For a layer that calibration runs alone."""
        return self.in_float(layer) + 9 * self._light(layer) + 1e5

    def compiled(self, layer: Layer, multiply_accumulates: int) -> float:
        """For a layer as the artifacts hold it."""
        source = layer.inputs[0].quantization if layer.has_weights else None
        if source is None:
            products = 0 if layer.has_weights else multiply_accumulates / self._rates["float_rate"]
            return self.in_float(layer) + products
        weights, result = layer.attributes["weights"], layer.outputs[0].quantization
        summable = bool(np.abs(weights).sum(axis=(1, 2, 3), dtype=np.int64).max() <= SUM_LIMIT)
        scheme = Scheme(8 * weights.itemsize, int(layer.attributes.get("depth", 0)), summable)
        widening = {1: 0, 2: 1, 4: FLOAT_TRAFFIC}[(result.dtype if result else FLOAT).itemsize]
        stores = widening * self.widening(self._size(layer.outputs[0]), 0)
        return self.integer_conv(layer, scheme, source.dtype.itemsize > 1) + stores

    def _size(self, tensor: Tensor) -> int:
        return math.prod(self._shapes[tensor])

    def _sums(self, layer: Layer, scheme: Scheme, input_bits: int) -> float:
        return fmean(self._sums_on(family, layer, scheme, input_bits) for family in self._families)

    def _sums_on(self, family: str, layer: Layer, scheme: Scheme, input_bits: int) -> float:
        attributes, pixels = layer.attributes, self._shapes[layer.outputs[0]][:-1]
        return _engine.conv_cost(
            family,
            attributes["weights"].shape,
            attributes["groups"],
            attributes["strides"],
            attributes["dilations"],
            pixels if len(pixels) == 3 else (1, 1, math.prod(pixels)),
            input_bits=input_bits,
            weight_bits=scheme.bits,
            depth=scheme.depth,
            wide=input_bits > 8 and scheme.bits > 8 and not scheme.summable,
        )[1]

    def _light(self, layer: Layer) -> float:
        largest = max(map(self._size, reals(variables(layer) + layer.outputs)), default=0)
        return self._rates["element_cycles"] * largest

    def _function(self, layer: Layer) -> float:
        steps = {item.op for item in layer.function.walk() if isinstance(item, Step)} if layer.function else set()
        return 0.0 if steps <= {"result", "add", "clamp"} else self._rates["curve_cycles"]

"""TI's quantization prototxt: activation ranges as text that users can keep and edit."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import text_format

from ..._files import Error, read_text, write_file
from ..._protobuf import message_class
from ..graph.fixed_point import WIDE, Range, range_of
from ..graph.ir import Graph, Quantization, Tensor

UNSET = float(np.finfo(np.float32).max)
ELEMENT_TYPES = {"uint8": 0, "int16": 3}  # TI's codes
LAYER_TYPES = {"conv": "TIDL_ConvolutionLayer", "sum_pool": "TIDL_PoolingLayer", "concat": "TIDL_ConcatLayer"}

ENUMS = {"QuantType": {"SYMMETRIC": 0, "ASYMMETRIC": 1}, "CalibType": {"PERTENSOR": 0, "PERCHANNEL": 1}}
MESSAGES = {
    "Values": {
        "min": "float",
        "max": "float",
        "size": "int64",
        "element_type": "int32",
        "scale": "repeated double",
        "zero_point": "repeated int32",
        "value": "repeated double",
    },
    "Layer": {
        "layer_name": "string",
        "layer_type": "string",
        "bit_depth": "int32",
        **dict.fromkeys(("outputs", "weights", "bias", "slope"), "repeated Values"),
    },
    "Network": {
        "num_layers": "int32",
        "quant_type": "QuantType",
        "calib_type": "CalibType",
        "layers": "repeated Layer",
    },
}


class Stored(NamedTuple):
    span: Range
    wide: bool


class RangeFile:
    """A file that is read if it exists when compilation starts, and otherwise collects every subgraph's formats."""

    def __init__(self, path: Path) -> None:
        self._path, self._network = path, _network_class()()
        self.is_read = path.exists()
        self._layers: dict[str, Any] = {}
        if not self.is_read:
            if not path.parent.is_dir():
                raise self._error("its folder does not exist", "Create the folder.")
            return
        try:
            text_format.Parse(read_text(path), self._network)
        except (Error, text_format.ParseError) as error:
            raise self._error(str(error)) from None
        self._layers = {layer.layer_name: layer for layer in self._network.layers}

    def read(self, tensors: list[Tensor]) -> dict[Tensor, Stored]:
        """The ranges that the file sets. Tensors that it leaves out or unset are calibrated."""
        layers = {tensor: self._layers.get(tensor.name) for tensor in tensors}
        if self.is_read and tensors and not any(layers.values()):
            raise self._error(f"it names no tensor of this subgraph, such as {tensors[0].name!r}")
        return {
            tensor: Stored(self._range(layer.outputs[0], tensor), layer.bit_depth == 16)
            for tensor, layer in layers.items()
            if layer and layer.outputs and _is_set(layer.outputs[0])
        }

    def write(self, graph: Graph, formats: Mapping[Tensor, Quantization], symmetric: bool) -> None:
        if self.is_read:
            return
        network, producers = self._network, graph.producers()
        for tensor, form in formats.items():
            span = range_of(form)
            kind = LAYER_TYPES.get(producers[tensor].kind, "TIDL_DataLayer")
            layer = network.layers.add(layer_name=tensor.name, layer_type=kind, bit_depth=8 * form.dtype.itemsize)
            values = layer.outputs.add(min=span.low.min(), max=span.high.max(), size=len(form.scales))
            values.element_type = ELEMENT_TYPES[form.dtype.name]
            values.scale.extend(1 / form.scales.astype(np.float64))  # TI's scale is a multiplier
            values.zero_point.extend(form.zero_points.tolist())
        network.num_layers = len(network.layers)
        network.quant_type = int(not symmetric)
        network.calib_type = int(any(layer.outputs[0].size > 1 for layer in network.layers))
        try:
            # The next compilation would read half a file, and take it for the user's.
            write_file(self._path, text_format.MessageToString(network, use_short_repeated_primitives=True).encode())
        except Error as error:
            raise self._error(str(error), "Choose a path that can be written.") from None

    def _range(self, values: Any, tensor: Tensor) -> Range:
        """Minimum and maximum decide. Channels' scales count only while they agree with them, that is until an edit."""
        if not values.min <= values.max:
            raise self._error(f"the min of {tensor.name!r} is not at or below its max")
        scales, zero_points = np.array(values.scale), np.array(values.zero_point)
        if len(scales) == len(zero_points) == tensor.channels and np.all((scales > 1 / UNSET) & (scales < UNSET)):
            dtype = WIDE if values.element_type == ELEMENT_TYPES["int16"] else np.dtype(np.uint8)
            span = range_of(Quantization(dtype, 1 / scales, zero_points))
            if np.allclose([span.low.min(), span.high.max()], [values.min, values.max], rtol=1e-6, atol=0):
                return Range(np.minimum(span.low, 0), np.maximum(span.high, 0))
        return Range(np.array([min(values.min, 0.0)]), np.array([max(values.max, 0.0)]))

    def _error(self, fault: str, remedy: str = "Correct the file, or delete it to have it written anew.") -> Error:
        return Error(f"advanced_options:quant_params_proto_path: '{self._path}': {fault}. {remedy}")


def _is_set(values: Any) -> bool:
    present = values.HasField("min") and values.HasField("max")
    return present and not (abs(values.min) >= UNSET * 0.999 or abs(values.max) >= UNSET * 0.999)


@cache
def _network_class() -> Any:
    return message_class("Network", MESSAGES, ENUMS)

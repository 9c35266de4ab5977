"""Moves a function of one tensor above data movement, if it then fuses with the layers that computed the data."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..graph.ir import Layer, Step, Tensor, constant
from ..graph.queries import data_inputs, variables
from ..graph.schema import Trait, kinds_with
from .editor import Editor, copy_of, rewrites, substitute, unnamed

_Constants = dict[Tensor, np.ndarray]  # a function's constant operands, and the arrays that stand for them


@rewrites("elementwise")
def hoist_function(editor: Editor, layer: Layer) -> list[Layer] | None:
    operands, target = variables(layer), layer.outputs[0]
    if len(operands) != 1 or operands[0].shape != target.shape or target.exact:
        return None
    mover = editor.private_producer(operands[0], *kinds_with(Trait.COMMUTES))
    if not mover or mover.function or (target.prescribed and target.prescribed.scales.size > 1):
        return None
    if not layer.function and not target.prescribed:
        return None
    constants = {tensor: tensor.constant for tensor in layer.operands if tensor.constant is not None}
    layers = _hoist(editor, layer, operands[0], constants)
    return layers and [*layers, replace(copy_of(layers[-1].outputs[0], layer), nodes=[])]


def _hoist(editor: Editor, layer: Layer, tensor: Tensor, constants: _Constants) -> list[Layer] | None:
    """Layers that apply the function to the tensor, the last of which writes the result."""
    producer = editor.producer(tensor)
    if not producer or not editor.is_private(tensor) or tensor.exact:
        return None
    rounds_input = not layer.function and producer.kind == "transpose" and not editor.producer(producer.inputs[0])
    fuses = producer.has(Trait.FUSES) and not producer.has(Trait.COMMUTES)
    computes = producer.function or producer.kind == "elementwise" or fuses
    if computes or (rounds_input and not tensor.prescribed):
        operands: dict[Step | Tensor, Tensor] = {old: constant(array, old.name) for old, array in constants.items()}
        function = layer.function and substitute(layer.function, {**operands, variables(layer)[0]: tensor})
        result = unnamed(tensor, layer.name, prescribed=layer.outputs[0].prescribed)
        return [replace(layer, inputs=[] if function else [tensor], outputs=[result], function=function)]
    if not producer.has(Trait.COMMUTES) or tensor.prescribed:
        return None

    layers, inputs = [], list(producer.inputs)
    for position, before in enumerate(_constants_before(producer, constants)):
        part = None if before is None else _hoist(editor, layer, inputs[position], before)
        if part is None or producer.inputs.count(inputs[position]) > 1:
            return None
        layers += part
        inputs[position] = part[-1].outputs[0]
    return [*layers, replace(producer, inputs=inputs, outputs=[unnamed(tensor, layer.name)])]


def _constants_before(mover: Layer, constants: _Constants) -> Iterator[_Constants | None]:
    """For each input that the layer moves, the constants rearranged to meet the same elements."""
    rank, start = len(mover.outputs[0].shape), 0
    for source in data_inputs(mover):
        moved = {old: _before(mover, source, start, a, rank) if a.ndim else a for old, a in constants.items()}
        found = {old: array for old, array in moved.items() if array is not None}
        yield found if len(found) == len(moved) and not _drops_most(mover) else None
        start += source.shape[mover.attributes["axis"]] or 0 if mover.kind == "concat" else 0


def _before(mover: Layer, source: Tensor, start: int, array: np.ndarray, rank: int) -> np.ndarray | None:
    full = array.reshape((1,) * (rank - array.ndim) + array.shape)
    per_channel = array.size == array.shape[-1] == mover.outputs[0].channels
    axis = mover.attributes.get("axis", 0)
    match mover.kind:
        case "transpose":
            return full.transpose(np.argsort(mover.attributes["order"]))
        case "slice" if all(full.shape[cut] == 1 for cut in mover.attributes["axes"]):
            return array
        case "reshape" if per_channel and source.channels == array.size and source.shape:
            return array.ravel()
        case "resize_nearest" if per_channel:
            return array
        case "depth_to_space" if per_channel:
            return np.tile(array.ravel(), math.prod(mover.attributes["blocks"]))
        case "concat" if full.shape[axis] == 1:
            return array
        case "concat" if all(part.shape[axis] is not None for part in mover.inputs):
            return full.take(range(start, start + (source.shape[axis] or 0)), axis)
    return None


def _drops_most(mover: Layer) -> bool:
    before, after = (math.prod(size or 1 for size in t.shape) for t in (mover.inputs[0], mover.outputs[0]))
    return mover.kind in ("slice", "gather") and 2 * after < before

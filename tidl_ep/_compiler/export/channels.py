"""Finds the channels that can be rescaled without changing what the model computes.

A channel may be held in any *unit* if the constants of the node that makes it divide by that unit, and those of its
readers multiply by it. Nodes such as Relu, pooling and Add pass a unit on, which ties their channels into one class.
Any other node pins the classes that it touches to the unit 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..calibrate.routes import Routes
from ..graph.ir import Tensor
from ..read.source import Node, Value
from .patterns import upper_bound_of_relu
from .placement import Placement
from .products import Product
from .study import Study

PINNED = 0  # the class

_PASS_ANYWHERE = frozenset({"Relu", "LeakyRelu", "PRelu", "Neg", "Abs"})
_PASS_OVER_PIXELS = frozenset({"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "Resize"})
_REDUCTIONS = frozenset({"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"})
_JOINS = frozenset({"Add", "Sub", "Sum", "Mean", "Max", "Min"})
_GATES = frozenset({"Sigmoid", "HardSigmoid", "Softmax", "Tanh"})


class _Rescaling(NamedTuple):
    """A constant input of a node, which is multiplied by one value's units and divided by another's."""

    node: Node
    position: int
    times: Value | None
    over: Value | None
    later_axes: int = 0  # that follow the constant's channels


class Channels:
    def __init__(self, study: Study, placement: Placement) -> None:
        self._study = study
        ends = np.cumsum([1, *(summary.channels for summary in study.statistics.values())])
        self._numbers = dict(zip(study.statistics, map(np.arange, ends, ends[1:]), strict=True))
        self._ties = [np.zeros((2, 1), int)]
        self._products: list[Product] = []
        self._rescalings: list[_Rescaling] = []
        self._clips: list[tuple[Value, float]] = []

        for group, survey in study.parts:
            self._tie_copies(survey.routes)
            # Each output is a copy of the tensor that holds its value.
            copies = (layer for layer in survey.graph.layers if set(layer.outputs).intersection(survey.graph.outputs))
            self._pin_tensors(
                *survey.graph.inputs, *(tensor for layer in copies for tensor in layer.inputs + layer.outputs)
            )
            for node in group.nodes:
                passes = node in placement.movers or node.op_type in ("Shape", "Size")
                if not passes and not (node in placement.nodes and self._follow(node)):
                    self._pin(*node.reads, *node.writes)
        ties = np.hstack(self._ties)
        links = coo_array((np.ones(ties.shape[1], bool), ties), shape=(ends[-1], ends[-1]))
        self.count, self._classes = connected_components(links, directed=False)

    def classes_of(self, value: Value) -> np.ndarray:
        return self._classes[self._numbers[self._study.holders[value].tensor]]

    def clips(self) -> list[tuple[Value, float]]:
        """Results of a Clip such as ReLU6, with its upper bound. That stays, so it becomes the top of each channel's
        range: a unit must be at most 1, and large enough that the bound cuts nothing that the range holds."""
        return self._clips

    def fold(self, units: np.ndarray) -> None:
        """Rewrite the model's constants for these units, one for each class."""
        document = self._study.document

        def of(value: Value | None) -> np.ndarray:
            own = units[self.classes_of(value)] if value else np.ones(1)
            return own if (own != 1).any() else np.ones(1)

        for product in self._products:
            node, inputs, filters = product.node, of(product.node.input()), 1 / of(product.node.output())
            if node.optional(2):
                document.set_constant(node, 2, product.bias * filters)
            document.set_constant(node, 1, product.scaled(inputs, filters))
        for node, position, times, over, later_axes in self._rescalings:
            array, factors = node.input(position).require_constant("operand"), of(times) / of(over)
            if (factors != 1).any():
                document.set_constant(node, position, array * factors.reshape(-1, *[1] * later_axes))

    def _tie_copies(self, routes: Routes) -> None:
        for (source, target), pairs in routes.items():
            if pairs is None or source.constant is not None:
                self._pin_tensors(source, target)
            else:
                self._ties.append(np.array([self._numbers[source][pairs[0]], self._numbers[target][pairs[1]]]))

    def _pin_tensors(self, *tensors: Tensor) -> None:
        self._ties += [np.array([own, 0 * own]) for own in map(self._numbers.get, tensors) if own is not None]

    def _pin(self, *values: Value) -> None:
        self._pin_tensors(*(self._study.holders[value].tensor for value in values if value in self._study.holders))

    def _axis(self, value: Value) -> int | None:
        return self._study.holders[value].axis if value in self._study.holders else None

    def _tie(self, result: Value, *sources: Value) -> bool:
        holders = self._study.holders
        if (axis := self._axis(result)) is None or any(self._axis(source) != axis for source in sources):
            return False
        numbers = [self._numbers[holders[value].tensor] for value in (result, *sources)]
        if len(set(map(len, numbers))) > 1:
            return False
        self._ties += [np.array([numbers[0], other]) for other in numbers[1:]]
        return True

    def _follow(self, node: Node) -> bool:
        """Record what the node does with units. False if it cannot bear any."""
        result, variables = node.output(), [value for value in node.reads if value.constant is None]
        if product := Product.of(node):
            self._products.append(product)
            self._pin(*(v for v in (node.input(), result) if self._axis(v) != product.channel_axis(v.rank)))
            return True
        if any(value.is_used for value in node.writes[1:]) or node.domain:
            return False
        if node.op_type in _JOINS or node.op_type in ("Mul", "Div"):
            return self._follow_arithmetic(node, variables)
        if [value for value in variables if not value.from_shapes] != [node.input()]:
            return False
        if node.op_type.endswith("Normalization"):
            return variables == [node.input()] and self._follow_normalization(node)
        if (bound := upper_bound_of_relu(node)) is not None and self._tie(result, node.input()):
            self._clips.append((result, bound))
            return True
        return _keeps_channels_apart(node, self._axis(node.input())) and self._tie(result, node.input())

    def _follow_arithmetic(self, node: Node, variables: list[Value]) -> bool:
        result = node.output()
        if (axis := self._axis(result)) is None or any(value not in self._study.holders for value in variables):
            return False
        later = result.rank - 1 - axis
        constants = {position: v.constant for position, v in enumerate(node.inputs) if v and v.constant is not None}
        by_channel = all(
            array.ndim > later and array.shape[-1 - later] == result.shape[axis] for array in constants.values()
        )
        fitting = [
            v
            for v in variables
            if v.rank == result.rank and self._axis(v) == axis and v.shape[axis] == result.shape[axis]
        ]
        if node.op_type in _JOINS:
            if not by_channel or fitting != variables or not self._tie(result, *variables):
                return False
            self._rescalings += [_Rescaling(node, position, None, result, later) for position in constants]
            return True
        carriers = [value for value in fitting if node.op_type == "Mul" or value is node.input()]
        if not carriers:
            return False
        carrier = min(carriers, key=lambda value: bool(value.producer and value.producer.op_type in _GATES))
        if constants and by_channel:
            ends = (carrier, result) if node.op_type == "Mul" else (result, carrier)
            self._rescalings += [_Rescaling(node, position, *ends, later) for position in constants]
            return True
        variables.remove(carrier)
        self._pin(*variables)
        return self._tie(result, carrier)

    def _follow_normalization(self, node: Node) -> bool:
        source, result = node.input(), node.output()
        axis = result.rank - 1 if node.op_type == "LayerNormalization" else 1
        if node.op_type not in ("BatchNormalization", "InstanceNormalization", "LayerNormalization"):
            return False
        if self._axis(result) != axis or any(value.shape != (result.shape[axis],) for value in node.reads[1:]):
            return False
        is_fixed = node.op_type == "BatchNormalization" and self._axis(source) == axis
        self._rescalings.append(_Rescaling(node, 1, source if is_fixed else None, result))
        self._rescalings += [_Rescaling(node, 2, None, result)] if node.optional(2) else []
        if is_fixed:
            self._rescalings.append(_Rescaling(node, 3, None, source))
        else:
            self._pin(source)
        return True


def _keeps_channels_apart(node: Node, axis: int | None) -> bool:
    """Whether scaling a channel of the input scales that channel of the result alike."""
    if axis is None:
        return False
    if node.op_type in _REDUCTIONS:
        given = node.optional(1)
        axes = given.constant if given else node.attributes.get("axes")
        reduced = [] if axes is None else [int(index) % node.input().rank for index in axes]
        return bool(reduced) and (min(reduced) > axis or (axis not in reduced and node.attributes.get("keepdims", 1)))
    if node.op_type in _PASS_OVER_PIXELS:
        return axis == 1 and not node.attributes.get("extrapolation_value")
    return node.op_type in _PASS_ANYWHERE

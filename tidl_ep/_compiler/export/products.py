"""The nodes that multiply their first input by constant weights, seen alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..graph.ir import FLOAT
from ..read.source import Node


@dataclass(frozen=True)
class Product:
    node: Node
    filter_axis: int  # of the weights, and so is the next
    input_axis: int
    groups: int

    @classmethod
    def of(cls, node: Node) -> Self | None:
        """None unless the weights, and any bias, are constants with an entry for each channel."""
        if node.domain or node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul") or len(node.reads) < 2:
            return None
        source, weights, bias = node.input(), node.input(1).constant, node.optional(2)
        if source.constant is not None or weights is None or weights.dtype != FLOAT or not weights.size:
            return None
        if weights.ndim < 2 or (node.op_type == "MatMul" and weights.ndim > 2) or node.attributes.get("transA"):
            return None
        filters_first = node.op_type == "Conv" or bool(node.attributes.get("transB"))
        product = cls(node, int(not filters_first), int(filters_first), node.attributes.get("group", 1))
        shapes = (), (1,), (1, 1), (product.filters,), (1, product.filters)
        return product if not bias or (bias.constant is not None and bias.constant.shape in shapes) else None

    @property
    def weights(self) -> np.ndarray:
        return self.node.input(1).require_constant("weights")

    @property
    def filters(self) -> int:
        return self.weights.shape[self.filter_axis] * (self.groups if self.filter_axis else 1)

    @property
    def takes_bias(self) -> bool:
        return self.node.op_type != "MatMul"

    @property
    def bias(self) -> np.ndarray:
        bias = self.node.optional(2)
        return np.broadcast_to(bias.require_constant("bias").ravel() if bias else FLOAT.type(0), self.filters)

    def channel_axis(self, rank: int) -> int:
        """Of the input and of the result."""
        return rank - 1 if self.node.op_type == "MatMul" else 1

    def scaled(self, inputs: np.ndarray | float, filters: np.ndarray | float) -> np.ndarray:
        """The weights times a factor for each input channel and one for each filter."""
        return self.weights * self._spread(inputs, self.input_axis) * self._spread(filters, self.filter_axis)

    def _spread(self, factors: np.ndarray | float, axis: int) -> np.ndarray:
        """The first axis spans all groups, and the second only one."""
        array, weights = np.asarray(factors, FLOAT), self.weights
        if array.size == 1:
            return array.reshape(())
        table = array[:, None] if axis == 0 else array.reshape(self.groups, -1).repeat(len(weights) // self.groups, 0)
        return table.reshape(table.shape + (1,) * (weights.ndim - 2))

"""The table of operators that standard ones define, and the means to write such a definition.

A definition gets a node whose inputs are plain, and returns a term for each output. Like a lowering, it raises
UnsupportedError for a form that it cannot get right, and its docstring becomes its row in docs/operators.md.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ...graph.ir import FLOAT
from ..source import Node, Value, require

MICROSOFT = "com.microsoft"

Term = Value | str | np.ndarray | np.generic  # a tensor of the graph, the name of a new one, or a constant

# The opset from which these attributes are inputs, and their type.
_BECAME_INPUTS = {
    "Clip": (11, ("min", "max"), np.float32),
    "ReduceSum": (13, ("axes",), np.int64),
    "Unsqueeze": (13, ("axes",), np.int64),
}
_FIRST_OPSET = {"Range": 11, "Slice": 10}  # with inputs


class Names:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def new(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken:
            name, count = f"{wanted}_{count}", count + 1
        self._taken.add(name)
        return name


class Recipe:
    """Collects the nodes that stand for one node. They must be valid in the model's own opset."""

    def __init__(self, node: Node, opset: int, names: Names) -> None:
        self.opset, self._node, self._names = opset, node, names
        self.constants: dict[str, np.ndarray] = {}
        self._protos: list[onnx.NodeProto] = []

    def new_name(self, role: str) -> str:
        return self._names.new(f"{next((value.name for value in self._node.writes), self._node.name)}/{role}")

    def op(self, op_type: str, *inputs: Term | None, **attributes: Any) -> str:
        return self.op_with_outputs(op_type, 1, *inputs, **attributes)[0]

    def op_with_outputs(self, op_type: str, count: int, *inputs: Term | None, **attributes: Any) -> list[str]:
        first = _FIRST_OPSET.get(op_type, 1) if len(inputs) > 1 else 1
        require(self.opset >= first, f"with sizes that may change, it needs opset {first}", "export at a later opset")
        since, keys, dtype = _BECAME_INPUTS.get(op_type, (0, (), None))
        if self.opset >= since:
            inputs += tuple(np.array(attributes.pop(key), dtype) for key in keys if key in attributes)
        sources = ["" if term is None else self._name_of(term) for term in inputs]
        while sources and not sources[-1]:
            sources.pop()
        results = [self.new_name(op_type) for _ in range(count)]
        given = {key: value for key, value in attributes.items() if not (isinstance(value, list) and not value)}
        self._protos.append(helper.make_node(op_type, sources, results, self._node.name, **given))
        return results

    def plus(self, term: Term, addend: Term | None) -> Term:
        return term if addend is None else self.op("Add", term, addend)

    def times(self, term: Term, factor: float | np.ndarray) -> Term:
        return term if np.all(factor == 1) else self.op("Mul", term, np.asarray(factor, FLOAT))

    def transposed(self, term: Term, order: list[int]) -> Term:
        return term if order == sorted(order) else self.op("Transpose", term, perm=order)

    def length(self, value: Value, axis: int) -> Term:
        """As a vector of one element."""
        size = value.shape[axis]
        return (
            self.op("Gather", self.op("Shape", value), np.array([axis], np.int64))
            if size is None
            else np.array([size], np.int64)
        )

    def positions(self, value: Value, axis: int) -> Term:
        if (size := value.shape[axis]) is not None:
            return np.arange(size, dtype=np.int64)
        return self.op("Range", np.int64(0), self.op("Gather", self.op("Shape", value), np.int64(axis)), np.int64(1))

    def finish(self, results: Mapping[str, Term]) -> list[onnx.NodeProto]:
        """The nodes, in which those terms have those names."""
        renamed: dict[str, str] = {}
        for name, term in results.items():
            renamed[term if isinstance(term, str) and term not in renamed else self.op("Identity", term)] = name
        for proto in self._protos:
            for side in (proto.input, proto.output):
                side[:] = [renamed.get(name, name) for name in side]
        return self._protos

    def _name_of(self, term: Term) -> str:
        if isinstance(term, Value | str):
            return term if isinstance(term, str) else term.name
        self.constants[name := self.new_name("constant")] = np.asarray(term, order="C")
        return name


Results = Term | list[Term | None]
Definition = Callable[[Recipe, Node], Results]

DEFINITIONS: dict[tuple[str, str], Definition] = {}  # by domain and operator type


def defines(*op_types: str, domain: str = MICROSOFT) -> Callable[[Definition], Definition]:
    def register(definition: Definition) -> Definition:
        DEFINITIONS.update({(domain, op_type): definition for op_type in op_types})
        return definition

    return register


def attributes_of(node: Node, *known: str) -> dict[str, Any]:
    """A copy. ONNX Runtime adds attributes to its own operators without a new version, so an unknown one is refused."""
    for name, value in node.attributes.items():
        require(name in known or not np.any(value), f"its attribute '{name}' is not supported")
    return {name: value for name, value in node.attributes.items() if name in known}

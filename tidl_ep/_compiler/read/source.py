"""The ONNX graph as support rules and lowerings see it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from ..graph.ir import Shape

DETECTOR = ("tidl_ep", "DetectionOutput")  # the domain and type of the node that stands for a prototxt


class UnsupportedError(Exception):
    """A node stays on the CPU. The reason and the remedy are shown to the user beside the node's name."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.reason, self.remedy = reason, remedy


def require(condition: object, reason: str, remedy: str = "") -> None:
    if not condition:
        raise UnsupportedError(reason, remedy)


@dataclass(eq=False)
class Value:
    name: str
    dtype: np.dtype | None  # None for a sequence, a map or an unknown type
    known_shape: Shape | None  # None if even the rank is unknown
    constant: np.ndarray | None = None
    from_shapes: bool = False  # computed from tensors' shapes and constants alone
    exact: bool = False  # the engine can hold the very values that ONNX defines, so operators that jump may read it
    after_branch: bool = False  # it depends on an If that the data decides, so calibration may not have seen its range
    # Each size as a number and the identifiers of the unknowns that multiply it, which other values' sizes may share.
    factored_shape: tuple[tuple[int, ...], ...] | None = None
    misdeclared: bool = False  # its sizes follow from one that ONNX infers wrongly, so declarations of them are wrong
    producer: "Node | None" = field(default=None, repr=False)
    consumers: list["Node"] = field(default_factory=list, repr=False)
    is_output: bool = False  # of the model
    twin: "Value | None" = field(default=None, repr=False)  # in the graph's plain form, if that is another graph
    is_hidden: bool = False  # its twin holds other numbers, as for the codes of a dynamic quantization

    @property
    def plain(self) -> "Value":
        return self.twin or self

    @property
    def is_used(self) -> bool:
        return self.is_output or bool(self.consumers)

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise UnsupportedError(f"the rank of '{self.name}' is unknown", "declare the shapes of the model's inputs")
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def require_constant(self, role: str) -> np.ndarray:
        if self.constant is None:
            raise UnsupportedError(f"its {role} '{self.name}' is not constant", "store it as an initializer")
        return self.constant


@dataclass(eq=False)
class Node:
    index: int  # its position in the ONNX graph's list of nodes
    name: str  # of an unnamed node, its first output's
    op_type: str
    domain: str  # empty for ONNX's own
    opset: int  # compare it only with versions in which the operator changed
    inputs: list[Value | None]  # None is an optional one left out
    outputs: list[Value | None]
    attributes: dict[str, Any]  # numbers, text, lists of those, and arrays; defaults may be absent
    captured: list[Value] = field(default_factory=list)  # what the bodies of If, Loop and Scan read from outside
    bodies: list["SourceGraph"] = field(default_factory=list, repr=False)
    proto: onnx.NodeProto = field(default_factory=onnx.NodeProto, repr=False)
    is_selecting: bool = False  # it helps to pick rows, or works on those picked; see selections.py
    parts: list["Node"] | None = field(default=None, repr=False)  # in the graph's plain form, if that is another graph
    obstacle: UnsupportedError | None = None  # why standard nodes cannot stand for it

    @property
    def plain(self) -> list["Node"]:
        return [self] if self.parts is None else self.parts

    @property
    def reads(self) -> list[Value]:
        return [value for value in self.inputs if value] + self.captured

    @property
    def writes(self) -> list[Value]:
        return [value for value in self.outputs if value]

    @property
    def known_type(self) -> str:
        """Empty for a custom operator, whose name says nothing of what it does."""
        return self.op_type if self.domain in ("", "com.microsoft") else ""

    @property
    def is_tied_to_cpu(self) -> bool:
        is_internal = self.domain in ("com.microsoft.nchwc", "com.ms.internal.nhwc")
        return is_internal or self.known_type in ("NhwcConv", "NhwcFusedConv")

    @property
    def is_folded(self) -> bool:
        """Whether its results are known while compiling, so that nothing is left to compute."""
        return all(value.constant is not None for value in self.writes)

    @property
    def is_detector(self) -> bool:
        return (self.domain, self.op_type) == DETECTOR

    @property
    def takes_integers(self) -> bool:
        """Whether the engine does its integer arithmetic, as it does for sizes and for the indices of rows."""
        return self.is_selecting or self.output().from_shapes

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def input(self, position: int = 0) -> Value:
        value = self.optional(position)
        if value is None:
            raise UnsupportedError(f"its input {position} is missing")
        return value

    def optional_output(self, position: int) -> Value | None:
        return self.outputs[position] if position < len(self.outputs) else None

    def output(self, position: int = 0) -> Value:
        value = self.optional_output(position)
        if value is None:
            raise UnsupportedError(f"its output {position} is missing")
        return value


@dataclass(eq=False)
class SourceGraph:
    nodes: list[Node]  # in an order in which they can run
    inputs: list[Value]  # without the weights that are listed as inputs
    outputs: list[Value]
    twin: "SourceGraph | None" = None

    @property
    def plain(self) -> "SourceGraph":
        """The same computation in float32 and in standard operators."""
        return self.twin or self


@dataclass(eq=False)
class Group:
    """Nodes that become one subgraph. Walking back from its outputs to its inputs visits exactly its nodes."""

    nodes: list[Node]
    inputs: list[Value]  # no initializers; a constant that a CPU node computes is listed, but never read
    outputs: list[Value]

    @property
    def plain(self) -> "Group":
        inputs, outputs = ([value.plain for value in side] for side in (self.inputs, self.outputs))
        return Group([part for node in self.nodes for part in node.plain], inputs, outputs)

    @classmethod
    def of(cls, nodes: list[Node]) -> "Group":
        inside = set(nodes)
        reads = dict.fromkeys(value for node in nodes for value in node.reads if value.producer not in inside)
        writes = (value for node in nodes for value in node.writes)
        return cls(
            nodes,
            [value for value in reads if value.producer or value.constant is None],
            [value for value in writes if value.is_output or not inside.issuperset(value.consumers)],
        )

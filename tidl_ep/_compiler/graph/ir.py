"""The engine's graph, as the compiler edits it. Axes are physical: a tensor's channels are its last axis."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .schema import KINDS, Formats, Trait

Shape = tuple[int | None, ...]  # None is a size that is settled at run time
FLOAT = np.dtype(np.float32)
INDEX = np.dtype(np.int64)


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = (code - zero point) * scale, with one pair for the tensor or one for each channel."""

    dtype: np.dtype  # uint8 or int16
    scales: np.ndarray  # float32, rank 1
    zero_points: np.ndarray  # int32, as many


class Limits(NamedTuple):
    """Of an input, for the runtime's check of each frame."""

    low: float  # as calibration saw them
    high: float
    lowest_tolerated: float
    highest_tolerated: float
    least_span: float
    takes_nan: bool


@dataclass(eq=False)
class Tensor:
    """A value of the graph. A real-valued one has the dtype FLOAT, and is stored in fixed point if it is quantized."""

    name: str
    shape: Shape
    dtype: np.dtype = FLOAT
    constant: np.ndarray | None = None
    quantization: Quantization | None = None
    exact: bool = False  # a float that must never be quantized, such as a step of shape arithmetic
    prescribed: Quantization | None = None  # the format that a QDQ model prescribes; its rounding is part of the model
    trained_range: tuple[float, float] | None = None  # from a Clip of a QAT model; it replaces calibration
    learned: bool = False  # an input that a network before the subgraph computes
    compared: bool = False  # an output that a CPU node compares or rounds
    limits: Limits | None = None
    # The ONNX tensor that this holds, and that tensor's axes in the order in which they lie here.
    onnx_name: str | None = None
    layout: tuple[int, ...] | None = None

    @property
    def channels(self) -> int | None:
        return self.shape[-1] if self.shape else 1


@dataclass(frozen=True, eq=False)
class Step:
    """One operation of an element-wise function. Arguments broadcast, and steps may share them."""

    op: str
    arguments: tuple["Step | Tensor", ...] = ()

    def walk(self) -> list["Step | Tensor"]:
        """Every step and operand of the function once, each after its arguments."""
        seen: dict[Step | Tensor, None] = {}

        def visit(item: Step | Tensor) -> None:
            if item not in seen:
                for argument in item.arguments if isinstance(item, Step) else ():
                    visit(argument)
                seen[item] = None

        visit(self)
        return list(seen)


RESULT = Step("result")  # in a fused function, what the layer itself computed
PRESCRIBED_ROUND = "prescribed round"  # to the engine it is "round"


def step(op: str, *arguments: Step | Tensor | float) -> Step:
    """Make a step, turning plain numbers into constants."""
    return Step(op, tuple(a if isinstance(a, Step | Tensor) else constant(np.float32(a)) for a in arguments))


def rounded_to(term: Step | Tensor, form: Quantization | None) -> Step | Tensor:
    """What storing the term in a format that the model prescribes makes of it."""
    if form is None:
        return term
    shape, limits = (-1,) * (form.scales.size > 1), np.iinfo(form.dtype)
    scale = constant(form.scales.reshape(shape))
    low, high = (constant((end - form.zero_points).astype(FLOAT).reshape(shape)) for end in (limits.min, limits.max))
    return step("mul", step(PRESCRIBED_ROUND, step("clamp", step("div", term, scale), low, high)), scale)


def constant(value: np.ndarray | np.generic, name: str = "constant") -> Tensor:
    array = np.asarray(value, order="C")
    return Tensor(name, array.shape, array.dtype, constant=array)


@dataclass(eq=False)
class Layer:
    kind: str
    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    # Arrays keep their dtype; other integers and their lists are stored as int64, floats as float32, text as it is.
    attributes: dict[str, Any] = field(default_factory=dict)
    # Applied last. An "elementwise" layer has no inputs of its own, and without a function it converts its one input.
    function: Step | None = None
    nodes: list[str] = field(default_factory=list)  # the ONNX nodes that it computes
    onnx_names: list[str] = field(default_factory=list)  # ONNX tensors that fusion has hidden inside it
    # The integer weights and each output channel's scale, where a QDQ model prescribes them.
    prescribed_weights: tuple[np.ndarray, np.ndarray] | None = None
    in_float: bool = False  # a convolution that keeps its float weights, and so reads floats

    def has(self, trait: Trait) -> bool:
        return trait in KINDS[self.kind].traits

    @property
    def formats(self) -> Formats:
        return KINDS[self.kind].formats

    @property
    def has_weights(self) -> bool:
        return self.has(Trait.WEIGHTED)

    @property
    def is_conversion(self) -> bool:
        return self.kind == "elementwise" and not self.function

    @property
    def operands(self) -> list[Tensor]:
        """The tensors that the function reads."""
        return [item for item in self.function.walk() if isinstance(item, Tensor)] if self.function else []

    @property
    def reads(self) -> list[Tensor]:
        return self.inputs + self.operands


@dataclass(eq=False)
class Graph:
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)  # in an order in which they can run
    needs_headroom: bool = False  # its inputs may far exceed what calibration saw, which only 16 bits leave room for
    tolerable_loss: float | None = None  # the share of a tensor's energy that clipping may take, under a high target

    def tensors(self) -> Iterator[Tensor]:
        """Every tensor once, in the order of first use."""
        used = (tensor for layer in self.layers for tensor in layer.reads + layer.outputs)
        return iter(dict.fromkeys([*self.inputs, *used, *self.outputs]))

    def producers(self) -> dict[Tensor, Layer]:
        return {tensor: layer for layer in self.layers for tensor in layer.outputs}

    def consumers(self) -> defaultdict[Tensor, list[Layer]]:
        readers: defaultdict[Tensor, list[Layer]] = defaultdict(list)
        for layer in self.layers:
            for tensor in dict.fromkeys(layer.reads):
                readers[tensor].append(layer)
        return readers

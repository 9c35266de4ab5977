"""One Caffe layer, as its converter sees it. All shapes are static."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..._files import Error
from ..onnx_graph import ConversionError, OnnxGraph
from .prototxt import Message

OPSET = 17

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Mask:
    """What a max pooling tells the Upsample that undoes it."""

    positions: str  # channels last
    window: list[int]
    sizes: Shape  # the height and width before pooling


@dataclass
class Layer:
    graph: OnnxGraph
    message: Message
    name: str
    bottoms: list[str]  # as ONNX tensors
    top_count: int
    blobs: list[np.ndarray]
    masks: dict[str, Mask]  # of the whole network, by tensor

    @property
    def x(self) -> str:
        return self.bottoms[0]

    @property
    def shape(self) -> Shape:
        return self.shape_of(self.x)

    def shape_of(self, tensor: str) -> Shape:
        return cast(Shape, self.graph.shapes[tensor])

    def error(self, problem: str) -> Error:
        return self.message.error(f"layer '{self.name}': {problem}")

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise self.error(problem)

    def image_shape(self) -> Shape:
        self.require(len(self.shape) == 4, f"it needs an input with four axes, but gets {list(self.shape)}")
        return self.shape

    def axis(self, parameters: Message, default: int, name: str = "axis") -> int:
        axis, rank = parameters.integer(name, default), len(self.shape)
        self.require(-rank <= axis < rank, f"{name} is {axis}, but the input has {rank} axes")
        return axis % rank

    def blob(self, index: int, *shape: int) -> np.ndarray:
        self.require(
            index < len(self.blobs), "its weights are not in the .caffemodel; do the two files belong together?"
        )
        stored = self.blobs[index]
        # Older files pad every shape to four axes.
        fits = [size for size in stored.shape if size != 1] == [size for size in shape if size != 1]
        self.require(fits, f"it needs weights of shape {list(shape)}, but the .caffemodel has {list(stored.shape)}")
        return stored.reshape(shape)

    def node(self, op_type: str, *inputs: str | np.ndarray | float | list[int], **attributes: Any) -> str:
        """Add a node with one output. Arrays and floats become float32 constants, and lists int64 ones."""
        with np.errstate(over="ignore"):
            operands = [x.astype(np.float32) if isinstance(x, np.ndarray) else x for x in inputs]
        try:
            (output,) = self.graph.add(self.name, op_type, *operands, **attributes)
        except ConversionError as error:
            raise self.error(str(error)) from error
        shape = self.graph.shapes[output]
        self.require(shape is not None and all(shape), f"it has no output for an input of shape {list(self.shape)}")
        return output

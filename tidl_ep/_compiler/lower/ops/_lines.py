"""For operators that work along some axes: finds those axes side by side in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...graph.ir import FLOAT, Tensor
from ...graph.layouts import Layout
from ...read.source import Value
from ..builder import Builder
from ._arguments import axis_in


@dataclass(frozen=True)
class Lines:
    """A value, held so that the chosen axes are those from `first` up to `end`."""

    tensor: Tensor
    layout: Layout
    first: int
    end: int

    @classmethod
    def along(cls, builder: Builder, value: Value, axes: Iterable[int]) -> "Lines":
        chosen, layout = {axis_in(axis, value.rank) for axis in axes}, builder.layout_of(value)
        end = max((position + 1 for position, axis in enumerate(layout) if axis in chosen), default=0)
        layout = (*sorted(layout[:end], key=lambda axis: axis in chosen), *layout[end:])
        return cls(builder.read(value, layout), layout, end - len(chosen), end)

    @property
    def axes(self) -> list[int]:
        return [self.first, self.end]

    def map(self, builder: Builder, kind: str, **attributes: Any) -> Tensor:
        """Add a layer whose result has the shape of its input."""
        return builder.layer(kind, [self.tensor], self.tensor.shape, axes=self.axes, **attributes)

    def shape_with(self, *sizes: int | None) -> tuple[int | None, ...]:
        return (*self.tensor.shape[: self.first], *sizes, *self.tensor.shape[self.end :])

    def reduce(self, builder: Builder, op: str, tensor: Tensor | None = None, keep_axes: bool = True) -> Tensor:
        """Reduce the value, or another tensor of its shape."""
        tensor = tensor or self.tensor
        shape = self.shape_with(*[1] * (self.end - self.first) * keep_axes)
        kind = "reduce" if tensor.dtype == FLOAT else "reduce_integers"
        return builder.layer(kind, [tensor], shape, tensor.dtype, axes=self.axes, op=op, keep_axes=int(keep_axes))

    def reduced_layout(self, keep_axes: bool) -> Layout:
        kept = self.layout if keep_axes else self.layout[: self.first] + self.layout[self.end :]
        return tuple(sorted(kept).index(axis) for axis in kept)

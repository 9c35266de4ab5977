"""What every importer is given, and what it says about its format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from .._data.inputs import Input

END_EARLIER = "`tidl-ep convert --to TENSOR` or outDataNamesList can end the network earlier"

Shapes = list[tuple[int | None, ...] | None]


def _unchanged(inputs: Sequence[Input]) -> Shapes:
    return [target.shape for target in inputs]


@dataclass(frozen=True)
class Request:
    path: Path
    weights: Path | None = None
    inputs: Sequence[str] = ()  # the tensors at which to start and to stop; none are the model's own
    outputs: Sequence[str] = ()
    resize: Callable[[Sequence[Input]], Shapes] = _unchanged  # for formats whose conversion depends on the sizes


@dataclass(frozen=True)
class Importer:
    name: str
    suffixes: tuple[str, ...]
    convert: Callable[[Request], onnx.ModelProto]  # raises Error for a file that it cannot convert
    channels_last: bool | None  # how images lie in the format's tensors; None if each model chooses
    weights_suffix: str = ""  # if the weights are a file of their own
    cuts: bool = False  # whether the result starts and stops as requested, and need not be cut afterwards

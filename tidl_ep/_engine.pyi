"""The C++ engine. `tidl_ep._compiler.engine` is its friendly face."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, final

import numpy as np

# name, element type, scales, zero points, shape (-1 is settled at run time), constant
_Tensor: TypeAlias = tuple[str, np.dtype, list[float], list[int], list[int], np.ndarray | None]
# kind, name, inputs, outputs, attributes
_Layer: TypeAlias = tuple[str, str, list[int], list[int], dict[str, np.ndarray | str]]
# tensors, layers, inputs, outputs
_Graph: TypeAlias = tuple[list[_Tensor], list[_Layer], list[int], list[int]]

# name, inputs, formats, traits, and each attribute's name, content, whether it is optional, and a note
_Kind: TypeAlias = tuple[str, str, str, list[str], list[tuple[str, str, bool, str]]]

class _Family(TypedDict):
    lanes: int
    uses_depth: bool  # whether bounded weights make the 8-bit product faster
    float_rate: float  # multiply-accumulates in a cycle
    element_cycles: float  # to finish and store a result, or for a light layer to pass over a value
    curve_cycles: float  # more, for a function that a convolution cannot do in its registers
    wide_store_cycles: float  # more for 16 bits than for 8
    wide_load_cycles: float

FORMAT_VERSION: int

class Error(RuntimeError): ...

def kernel_families() -> list[str]:
    """The families that this CPU can run, the fastest last."""

def known_families() -> dict[str, _Family]:
    """Every family's descriptor, whatever the build and the CPU."""

def conv_cost(
    family: str,
    weights: Sequence[int],
    groups: int,
    strides: Sequence[int],
    dilations: Sequence[int],
    size: Sequence[int],
    *,
    input_bits: int = 8,
    weight_bits: int = 8,
    depth: int = 0,
    wide: bool = False,
) -> tuple[str, float]:
    """The method that any known family takes for a convolution, and its cycles without the epilogue.

    `weights` is their shape, and `size` the output's images, height and width. 32 bits are float. `wide` says that
    sums may pass 32 bits.
    """

def layer_kinds() -> list[_Kind]:
    """What each kind of layer declares in its `register_layer` call."""

def same_padding(size: int, extent: int, stride: int, lower: bool, /) -> tuple[int, int]:
    """In front and behind, along one axis."""

def step_arities() -> dict[str, int]:
    """How many arguments each step of an element-wise function takes."""

def serialize(graph: _Graph, metadata: str, /) -> bytes: ...
def parse(data: bytes, /) -> tuple[_Graph, str]: ...
def checksum(data: bytes, /) -> int: ...
def checksum_files(paths: Sequence[str | bytes], /) -> int:
    """The checksum of the files' contents, one after another."""

def option_table() -> list[tuple[str, str, str, str, str, str]]:
    """Each option's key, use, type, default, allowed values and meaning."""

def parse_options(
    given: dict[str, str], read_list: Callable[[str, str], list[str]], /
) -> tuple[dict[str, Any], list[str]]:
    """The value of every option that has an effect, and the warnings. `read_list` gets a key and its @path."""

def move_into_folder(folder: bytes, source: bytes, names: list[str], /) -> None:
    """Move files into an artifacts folder, in order, while no reader is at work."""

def read_artifacts(folder: bytes, /) -> tuple[str, list[bytes]]:
    """The record of the compilation, and each subgraph's network file."""

@final
class Network:
    def __init__(self, graph: _Graph, isa: str, /) -> None: ...
    def plan(self, inputs: Sequence[np.ndarray], /) -> tuple[list[list[int]], list[tuple[str, int]], int]:
        """Each tensor's shape, each layer's method and multiply-accumulates, and the arena's bytes."""

    def run(
        self, inputs: Sequence[np.ndarray], threads: int, observe: Callable[[int, np.ndarray], object] | None, /
    ) -> tuple[list[np.ndarray], list[float]]:
        """The outputs and each layer's seconds. `observe` gets the index and a copy of each tensor that is written."""

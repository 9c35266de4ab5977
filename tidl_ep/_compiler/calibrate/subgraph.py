"""One subgraph while it is calibrated: its float graph, ONNX Runtime's float results, and the checks against them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from ..._engine import Error
from ..._sampling import evenly_spaced
from ..graph.engine import Executable
from ..graph.ir import FLOAT, Tensor
from ..graph.running import Frame, as_prescribed
from ..lower import lower
from ..lower.ops.quantization import prescribed_range, undoes
from ..read.forms import DEFINITIONS
from ..read.forms.codes import BYTES
from ..read.forms.halves import HALF_TYPES, widened
from ..read.source import Group, Node
from ..simplify import simplify
from .decisions import cut_before_decisions
from .extracts import Extract

Feed = dict[str, np.ndarray]  # what one run of the model showed of its tensors

_CHECKED_FRAMES = 4
_MAX_DISAGREEMENT = 1e-4  # of the signal's energy; sums in another order stay far below it
_MAX_DIFFERING_INTEGERS = 0.01


class Subgraph:
    def __init__(self, group: Group, model: onnx.ModelProto, fused: bool = True) -> None:
        """`self.group` is the plain form of the group. Unless `fused`, the graph still holds every ONNX tensor."""
        self.group, self._model, self._shown = group.plain, model, group
        self.graph = simplify(lower(group)) if fused else lower(group)
        self._reference = self._as_written = Extract(model, self.group.nodes, self.group.outputs)
        if self.group.nodes != group.nodes:
            with suppress(runtime_errors.NotImplemented):  # the CPU provider has few kernels for bfloat16
                self._as_written = Extract(model, group.nodes, group.outputs)

    def own_results(self, frame: Frame) -> Frame:
        """What the CPU provider gives for the nodes as the model has them. Both sides have the model's types."""
        is_plain = self._as_written is self._reference
        results = self.float_results(list(map(widened, frame)) if is_plain else frame, self._as_written)
        return [
            array.astype(value.dtype, copy=False) for array, value in zip(results, self._shown.outputs, strict=True)
        ]

    def frame_in(self, feed: Mapping[str, np.ndarray]) -> Frame:
        return [feed[value.name] for value in self.group.inputs]

    def float_results(self, frame: Frame, extract: Extract | None = None) -> Frame:
        feed = {value.name: array for value, array in zip(self.group.inputs, frame, strict=True)}
        return list((extract or self._reference).run(feed).values())

    def check_frame(self, frame: Frame, results: Frame, number: int) -> None:
        """Masks and holes are part of a frame, unless a product spreads them or nothing else is left."""
        wild = [
            value.name for value, array in zip(self.group.inputs, frame, strict=True) if not np.isfinite(array).all()
        ]
        if wild and (any(r.size and np.isnan(r).all() for r in results) or self._multiplies_holes(frame)):
            raise Error(
                f"calibration frame {number} is not finite: '{wild[0]}' holds NaN or infinity. The frame was not "
                "counted; correct it or leave it out"
            )

    def check_lowering(self, frames: Sequence[Frame]) -> None:
        """Raise unless the engine, in float, computes what ONNX Runtime does.

        A QDQ model's roundings would turn the last bits of a sum into whole steps, so on both sides they only clamp.
        """
        clamps = dict(_clamps(self.group.nodes))
        extract = Extract(self._model, self.group.nodes, self.group.outputs, replaced=clamps) if clamps else None
        if not clamps and not any(map(_rounds, self._shown.nodes)):  # then the plain form is checked too
            extract = self._as_written
        suspects = {value.name for value in self.group.outputs}
        for frame in evenly_spaced(frames, _CHECKED_FRAMES):
            expected = self.float_results(frame, extract)
            differing = self._differing(expected, self._unrounded.run(frame))
            # A near tie or a cancellation also shows when ONNX Runtime's own inputs move in their last bits.
            suspects &= differing and differing - self._differing(expected, self.float_results(_nudged(frame), extract))
            if not suspects:
                break
        del self._unrounded
        if suspects and (pieces := cut_before_decisions(self.group)):
            self._check_pieces(pieces, evenly_spaced(frames, _CHECKED_FRAMES))
        elif suspects:
            raise Error(
                f"the engine and ONNX Runtime disagree on '{min(suspects)}' even in float. This is a fault of tidl-ep; "
                "please report it. Meanwhile deny_list:layer_name can keep the node at fault on the CPU"
            )

    def _check_pieces(self, pieces: Sequence[Group], frames: Sequence[Frame]) -> None:
        """Among thousands of scores, the last bits always decide some order."""
        feeds = [{v.name: array for v, array in zip(self.group.inputs, frame, strict=True)} for frame in frames]
        for piece in (Subgraph(group, self._model) for group in pieces):
            piece.check_lowering(list(map(piece.frame_in, feeds)))
            for feed in feeds:
                feed |= piece._reference.run(feed)

    @cached_property
    def _unrounded(self) -> Executable:
        return Executable(as_prescribed(self.graph, rounds=False))

    def _multiplies_holes(self, frame: Frame) -> bool:
        multiplied = {layer.inputs[0] for layer in self.graph.layers if layer.has_weights}
        found: list[Tensor] = []

        def observe(tensor: Tensor, values: np.ndarray) -> None:
            found.extend([tensor] if tensor in multiplied and not np.isfinite(values).all() else [])

        self._unrounded.run(frame, observe=observe)
        return bool(found)

    def _differing(self, expected: Frame, actual: Frame) -> set[str]:
        outputs = zip(self.group.outputs, expected, actual, strict=True)
        return {value.name for value, *pair in outputs if not _agree(*pair)}


def _rounds(node: Node) -> bool:
    """Whether its plain form leaves out roundings, or rounds at other steps."""
    types = {value.dtype for value in node.reads + node.writes}
    return bool(types & HALF_TYPES or ((node.domain, node.op_type) in DEFINITIONS and types & BYTES))


def _clamps(nodes: Sequence[Node]) -> Iterator[tuple[Node, list[onnx.NodeProto]]]:
    """For each DequantizeLinear that undoes a QuantizeLinear, nodes that bound the values as the pair does."""
    inside = set(nodes)
    for node in nodes:
        origin = node.input().producer if node.known_type == "DequantizeLinear" and not node.is_folded else None
        if origin is None or origin not in inside or not undoes(node, origin):
            continue
        source, name = origin.input(), node.output().name
        ends = prescribed_range(node, source.rank)
        bounds = [
            helper.make_node("Constant", [], [f"{name}/end{i}"], value=numpy_helper.from_array(e))
            for i, e in enumerate(ends)
        ]
        raised = helper.make_node("Max", [source.name, f"{name}/end0"], [f"{name}/raised"])
        yield node, [*bounds, raised, helper.make_node("Min", [f"{name}/raised", f"{name}/end1"], [name])]


def _agree(expected: np.ndarray, actual: np.ndarray) -> bool:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    if expected.dtype != FLOAT:
        # The last bits of a float often decide a 16-bit code.
        differing = np.abs(expected.astype(np.int32) - actual) > 1 if expected.dtype == np.int16 else expected != actual
        return bool(np.count_nonzero(differing) <= _MAX_DIFFERING_INTEGERS * expected.size)
    if not (finite := np.isfinite(expected)).all():
        expected, actual = expected[finite], actual[finite]
    signal, noise = (
        np.einsum("i,i", part.ravel(), part.ravel(), dtype=float) for part in (expected, expected - actual)
    )
    return bool(noise <= _MAX_DISAGREEMENT * signal + finite.size * float(np.finfo(FLOAT).eps) ** 2)


def _nudged(frame: Frame) -> Frame:
    rng = np.random.default_rng(0)
    return [np.asarray(a * rng.normal(1, 1e-6, a.shape), FLOAT) if a.dtype == FLOAT else a for a in frame]

"""One subgraph while it is calibrated: its frames, ONNX Runtime's float results, and the checks against them."""

from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from .._engine import Error
from .engine import Executable
from .folding import literal_session
from .ir import FLOAT, Graph
from .lowering import lower
from .source import Group, Value

Frame = list[np.ndarray]

_JUDGED_FRAMES = 4
_MAX_DISAGREEMENT = 1e-4  # of the signal's energy; sums in another order stay far below it
_MAX_DIFFERING_INTEGERS = 0.01
_MASKED_OPERATORS = {"Softmax", "LogSoftmax", "Attention"}


class Calibration:
    def __init__(self, group: Group, model: onnx.ModelProto) -> None:
        self.graph = lower(group)
        self.frames: list[Frame] = []
        self.output_names = [value.name for value in group.outputs]
        self._input_names = [value.name for value in group.inputs]
        self._takes_masks = any(node.op_type in _MASKED_OPERATORS for node in group.nodes)
        self._reference = _float_session(group, model)

    def float_results(self, frame: Frame) -> Frame:
        return self._reference.run(self.output_names, dict(zip(self._input_names, frame, strict=True)))

    def check_frame(self, frame: Frame, results: Frame, number: int) -> None:
        for name, array in zip(self._input_names, frame, strict=True):
            is_mask = self._takes_masks and (array < np.inf).all() and all(np.isfinite(r).all() for r in results)
            if not is_mask and not np.isfinite(array).all():
                raise Error(
                    f"calibration frame {number} is not finite: '{name}' holds NaN or infinity. The frame was not "
                    "counted; correct it or leave it out"
                )

    def add(self, frame: Frame) -> None:
        """A frame of empty tensors, as after a detector has found nothing, tells nothing about ranges."""
        reals = [array for array in frame if array.dtype == FLOAT] or frame
        if not reals or any(array.size for array in reals):
            self.frames.append(frame)

    def check_lowering(self) -> None:
        """Raise unless the engine, in float, computes what ONNX Runtime does."""
        if any(tensor.pinned for tensor in self.graph.tensors()):
            return  # A QDQ model's roundings are part of it, and only the quantized graph performs them.
        suspects = set(self.output_names)
        for frame, expected, actual in self._comparisons(self.graph):
            differing = self._differing(expected, actual)
            # A near tie or a cancellation also shows when ONNX Runtime's own inputs move in their last bits.
            suspects &= differing and differing - self._differing(expected, self.float_results(_nudged(frame)))
            if not suspects:
                return
        if self.frames:
            raise Error(
                f"the engine and ONNX Runtime disagree on '{min(suspects)}' even in float. This is a fault of tidl-ep; "
                "please report it. Meanwhile deny_list:layer_name can keep the node at fault on the CPU"
            )

    def signal_to_noise(self, quantized: Graph) -> dict[str, float]:
        """In dB, for each real-valued output that has a signal and differs from float."""
        totals = {name: np.zeros(2) for name in self.output_names}
        for _, expected, actual in self._comparisons(quantized):
            for name, wanted, got in zip(self.output_names, expected, actual, strict=True):
                if wanted.dtype == FLOAT and wanted.shape == got.shape:
                    totals[name] += _energies(wanted, got)
        return {
            name: round(float(10 * np.log10(max(signal / noise, 1e-10))), 1)
            for name, (signal, noise) in totals.items()
            if signal and noise
        }

    def _comparisons(self, graph: Graph) -> Iterator[tuple[Frame, Frame, Frame]]:
        executable = Executable(graph)
        for frame in self.frames[:: max(1, len(self.frames) // _JUDGED_FRAMES)][:_JUDGED_FRAMES]:
            yield frame, self.float_results(frame), executable.run(frame)

    def _differing(self, expected: Frame, actual: Frame) -> set[str]:
        return {name for name, *pair in zip(self.output_names, expected, actual, strict=True) if not _agree(*pair)}


def _energies(expected: np.ndarray, actual: np.ndarray) -> tuple[float, float]:
    """Of the signal and of the error, wherever the expected value is finite."""
    finite = np.isfinite(expected)
    signal = expected[finite].astype(np.float64)
    noise = float(np.sum((signal - actual[finite]) ** 2))
    return float(np.sum(signal**2)), np.inf if np.isnan(noise) else noise


def _agree(expected: np.ndarray, actual: np.ndarray) -> bool:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    if expected.dtype != FLOAT:
        return bool(np.count_nonzero(expected != actual) <= _MAX_DIFFERING_INTEGERS * expected.size)
    signal, noise = _energies(expected, actual)
    return noise <= _MAX_DISAGREEMENT * signal + expected.size * float(np.finfo(FLOAT).eps) ** 2


def _nudged(frame: Frame) -> Frame:
    rng = np.random.default_rng(0)
    return [np.asarray(a * rng.normal(1, 1e-6, a.shape), FLOAT) if a.dtype == FLOAT else a for a in frame]


def _float_session(group: Group, model: onnx.ModelProto) -> ort.InferenceSession:
    def declare(value: Value) -> onnx.ValueInfoProto:
        assert value.dtype is not None
        return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.dtype), None)

    nodes = [model.graph.node[node.index] for node in group.nodes]
    inside = set(group.nodes)
    reads = (value for node in group.nodes for value in node.reads if value.producer not in inside)
    constants = {value.name: value.constant for value in reads if value.constant is not None}
    part = onnx.ModelProto(ir_version=model.ir_version)
    part.opset_import.extend(entry for entry in model.opset_import if entry.domain in {"", *(n.domain for n in nodes)})
    part.graph.node.extend(nodes)
    part.graph.input.extend(map(declare, group.inputs))
    part.graph.output.extend(map(declare, group.outputs))
    part.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    return literal_session(part)

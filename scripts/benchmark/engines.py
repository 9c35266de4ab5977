"""The engines that the benchmark compares. Each is prepared once into a folder, and then opened from it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

Frame = dict[str, np.ndarray]
Runner = Callable[[Frame], Any]  # its result is indexed by the outputs' positions


@dataclass(frozen=True)
class Engine:
    prepare: Callable[[Path, list[Frame], Path], None]  # model, calibration frames, folder
    open: Callable[[Path, Path, int], Runner]  # model, folder, threads


def _settings(threads: int = 0) -> ort.SessionOptions:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    return settings


def _open_on_cpu(model: Path, threads: int) -> Runner:
    return partial(ort.InferenceSession(model, _settings(threads), providers=["CPUExecutionProvider"]).run, None)


def _tidied(model: Path, frame: Frame, folder: Path) -> Path:
    """The peers at their best: static sizes, folded constants, and an opset that has per-channel scales."""
    import onnx

    proto = onnx.load(model)
    if next(entry.version for entry in proto.opset_import if not entry.domain) < 13:
        proto = onnx.version_converter.convert_version(proto, 13)
        proto.ir_version = max(proto.ir_version, 7)
    for value in list(proto.graph.input):
        if value.name not in frame:
            proto.graph.input.remove(value)
            continue
        for axis, size in enumerate(frame[value.name].shape):
            value.type.tensor_type.shape.dim[axis].dim_value = size
    settings = _settings()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.optimized_model_filepath = str(folder / "tidied.onnx")
    ort.InferenceSession(proto.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    return folder / "tidied.onnx"


def quantize_with_ort(model: Path, frames: list[Frame], folder: Path, **more: object) -> None:
    from onnxruntime import quantization

    class Frames(quantization.CalibrationDataReader):
        get_next = staticmethod(partial(next, iter(frames), None))

    options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8, **more}
    quantization.quantize_static(_tidied(model, frames[0], folder), folder / "int8.onnx", Frames(), **options)


def _open_quantized(model: Path, folder: Path, threads: int) -> Runner:
    return _open_on_cpu(folder / "int8.onnx", threads)


def _quantize_with_openvino(model: Path, frames: list[Frame], folder: Path) -> None:
    import nncf
    import openvino

    nncf.set_log_level(logging.ERROR)
    network = openvino.Core().read_model(_tidied(model, frames[0], folder))
    products = [node.get_type_name() for node in network.get_ops()]
    kind = nncf.ModelType.TRANSFORMER if products.count("MatMul") > products.count("Convolution") else None
    quantized = nncf.quantize(network, nncf.Dataset(frames), subset_size=len(frames), model_type=kind)
    openvino.save_model(quantized, folder / "int8.xml", compress_to_fp16=False)


def _open_openvino(model: Path, folder: Path, threads: int) -> Runner:
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(folder / "int8.xml", "CPU", settings).create_infer_request()
    return partial(request.infer, share_inputs=True)


def _open_ours(model: Path, folder: Path, threads: int, provider: str = "TIDLExecutionProvider", **more: int) -> Runner:
    import tidl_ep  # noqa: F401

    providers = [(provider, {"artifacts_folder": str(folder), **more}), "CPUExecutionProvider"]
    return partial(ort.InferenceSession(model, _settings(threads), providers=providers, enable_fallback=0).run, None)


def _compile_ours(bits: int, model: Path, frames: list[Frame], folder: Path) -> None:
    options = {"tensor_bits": bits, "advanced_options:calibration_frames": len(frames)}
    run = _open_ours(model, folder, 0, "TIDLCompilationProvider", **options)
    for frame in frames:
        run(frame)


ENGINES = {
    "ort-float": Engine(lambda *_: None, lambda model, _, threads: _open_on_cpu(model, threads)),
    "ort-int8": Engine(quantize_with_ort, _open_quantized),
    # As fast as ort-int8, and often more accurate: without VNNI, the sums of 8-bit weights saturate.
    "ort-int7": Engine(partial(quantize_with_ort, reduce_range=True), _open_quantized),
    "openvino-int8": Engine(_quantize_with_openvino, _open_openvino),
    "tidl": Engine(partial(_compile_ours, 8), _open_ours),
    "tidl-16": Engine(partial(_compile_ours, 16), _open_ours),
}
PEERS = [name for name in ENGINES if not name.startswith("tidl")]

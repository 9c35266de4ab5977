"""The engines that the benchmark compares. Each is prepared once into a folder, and then opened from it."""

import logging
import shutil
import subprocess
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
    only_timed: bool = False  # its inputs and outputs are not laid out as the model's


class ConversionError(Exception):
    """The engine's own tools cannot take the model, so the other peers count."""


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


def _quantize_for_xnnpack(model: Path, frames: list[Frame], folder: Path) -> None:
    """Through LiteRT, whose default delegate it is. The frame to time is stored beside it, with its channels last."""
    from ai_edge_litert.interpreter import Interpreter
    from ai_edge_quantizer import Quantizer, recipe

    if not (converter := shutil.which("onnx2tf")):
        raise SystemExit("xnnpack-int8 needs the program onnx2tf on the PATH; install it in an environment of its own")
    source, target = _tidied(model, frames[0], folder), folder / "int8.tflite"
    try:
        subprocess.run(
            [converter, "-i", source, "-o", folder, "-tb", "flatbuffer_direct", "-n"], capture_output=True, check=True
        )
        floats = str(folder / f"{source.stem}_float32.tflite")
        interpreter, quantizer = Interpreter(floats), Quantizer(floats, recipe.static_wi8_ai8())
        (signature,), inputs = interpreter.get_signature_list(), interpreter.get_signature_runner().get_input_details()
        samples = [
            {
                name: np.moveaxis(x, 1, -1).copy() if x.ndim == 4 else x
                for name, x in zip(inputs, frame.values(), strict=True)
            }
            for frame in frames
        ]
        for boundary in ("INPUT", "OUTPUT"):  # floats go in and out, as for the other engines
            quantizer.update_quantization_recipe(".*", boundary, algorithm_key="no_quantize")
        quantizer.quantize(quantizer.calibrate({signature: samples})).export_model(target, overwrite=True)
        np.savez(folder / "frame.npz", allow_pickle=False, **samples[0])
        _open_xnnpack(model, folder, 1)(frames[0])
    except (subprocess.CalledProcessError, ValueError, RuntimeError) as error:
        raise ConversionError(str(error)) from error


def _open_xnnpack(model: Path, folder: Path, threads: int) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(str(folder / "int8.tflite"), num_threads=threads).get_signature_runner()
    frame = dict(np.load(folder / "frame.npz"))
    return lambda _: run(**frame)


def _open_ours(
    model: Path, folder: Path, threads: int, provider: str = "TIDLExecutionProvider", **more: object
) -> Runner:
    import tidl_ep  # noqa: F401

    providers = [(provider, {"artifacts_folder": str(folder), **more}), "CPUExecutionProvider"]
    return partial(ort.InferenceSession(model, _settings(threads), providers=providers, enable_fallback=0).run, None)


def compile_with_tidl(model: Path, frames: list[Frame], folder: Path, **more: object) -> None:
    options = {"advanced_options:calibration_frames": len(frames), **more}
    run = _open_ours(model, folder, 0, "TIDLCompilationProvider", **options)
    for frame in frames:
        run(frame)


ENGINES = {
    "ort-float": Engine(lambda *_: None, lambda model, _, threads: _open_on_cpu(model, threads)),
    "ort-int8": Engine(quantize_with_ort, _open_quantized),
    # As fast as ort-int8, and often more accurate: without VNNI, the sums of 8-bit weights saturate.
    "ort-int7": Engine(partial(quantize_with_ort, reduce_range=True), _open_quantized),
    "openvino-int8": Engine(_quantize_with_openvino, _open_openvino),
    "xnnpack-int8": Engine(_quantize_for_xnnpack, _open_xnnpack, only_timed=True),
    "tidl": Engine(compile_with_tidl, _open_ours),
    "tidl-16": Engine(partial(compile_with_tidl, tensor_bits=16), _open_ours),
}
PEERS = [name for name in ENGINES if not name.startswith("tidl")]

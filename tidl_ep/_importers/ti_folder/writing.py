"""Describes a compiled model in the words of TI's param.yaml."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..._data.images import Preprocessing
from ..._data.inputs import Input
from ..._files import Error
from .reading import PARAMETERS, PROTOTXT_OPTION, RANGES_OPTION, ModelFolder

_ONNX_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Shipped:
    model: str  # within the folder
    options: Mapping[str, str]
    inputs: Mapping[str, np.ndarray]
    outputs: Mapping[str, np.ndarray]


def description(
    task: str, shipped: Shipped, inputs: Sequence[Input], rule: Preprocessing, origin: ModelFolder | None
) -> dict[str, bytes]:
    """param.yaml, and the files that it names. What only the folder of `origin` can know is carried over."""
    shape = shipped.inputs[inputs[0].name].shape if inputs else ()
    if len(shape) != 4:
        raise Error("TI's model folders describe a first input of four axes, which this model lacks; write a package")
    layout = "NHWC" if inputs[0].channels_last else "NCHW"
    channels, height, width = (shape[layout.index(axis)] for axis in "CHW")
    files, options = {}, {key: _plain(value) for key, value in shipped.options.items() if key != RANGES_OPTION}
    if (prototxt := Path(shipped.options.get(PROTOTXT_OPTION, ""))).is_file():
        files[f"model/{prototxt.name}"], options[PROTOTXT_OPTION] = prototxt.read_bytes(), f"model/{prototxt.name}"
    if origin and (dataset := origin.path.with_name("dataset.yaml")).is_file():
        files[dataset.name] = dataset.read_bytes()
    session = {
        "session_name": "onnxrt",
        "model_path": shipped.model,
        "artifacts_folder": "artifacts",
        "input_optimization": False,
        "input_mean": np.broadcast_to(rule.mean, channels).tolist(),
        "input_scale": np.broadcast_to(rule.scale, channels).tolist(),
        "input_data_layout": layout,
        "input_details": _details(shipped.inputs),
        "output_details": _details(shipped.outputs),
        "runtime_options": options,
    }
    bgr = intake.camera.format == "bgr" if (intake := inputs[0].intake) else rule.bgr
    preprocess = {"data_layout": layout, "reverse_channels": bgr, **_geometry(rule, width, height, channels)}
    carried = origin.document if origin else {"postprocess": {}}
    model_id = {key: value for key, value in carried.get("session", {}).items() if key in ("model_id", "target_device")}
    document = {**carried, "task_type": task, "session": session | model_id, "preprocess": preprocess}
    return {PARAMETERS: yaml.safe_dump(document, sort_keys=False, default_flow_style=None).encode(), **files}


def _geometry(rule: Preprocessing, width: int, height: int, channels: int) -> dict[str, Any]:
    outer = rule.resize_to or (width, height)
    if rule.resize == "crop" and outer[0] != outer[1]:
        raise Error("param.yaml can keep the aspect ratio only by the shorter side; give a square --resize-to")
    if rule.keep_values:
        raise Error("param.yaml cannot express --keep-values; write a package")
    return {
        "resize": outer[0] if rule.resize == "crop" else [outer[1], outer[0]],
        "crop": [height, width],
        "resize_with_pad": {"pad": [True, "corner"], "pad-centre": True}.get(rule.resize, False),
        "pad_color": [rule.pad_value] * channels,
        "backend": "pil",
        "interpolation": None,
    }


def _details(arrays: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    return [
        {"name": name, "shape": list(x.shape), "type": f"tensor({_ONNX_NAMES.get(x.dtype.name, x.dtype.name)})"}
        for name, x in arrays.items()
    ]


def _plain(text: str) -> str | int:
    return int(text) if text.isascii() and text.isdigit() and text == str(int(text)) else text

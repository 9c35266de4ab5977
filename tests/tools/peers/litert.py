"""Holds the TFLite importer to LiteRT's interpreter. Only scripts/checks/tflite.sh collects this.

$TFLITE_MODELS names a folder of real models.
"""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image
from skimage.data import astronaut
from support.onnx_graphs import run_on_cpu
from support.tflite_models import CASES, PARTLY_OFFLOADED, network

import tidl_ep
from tidl_ep._tools.diagnosis.noise import Noise


def interpreted(path, feeds, delegate):
    """The reference kernels lack MediaPipe's operators and packed weights, and their LRN's window is one short."""
    resolver = OpResolverType.AUTO if delegate else OpResolverType.BUILTIN_REF
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], feeds[details["name"]])
    interpreter.invoke()
    return {details["name"]: interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()}


def assert_same(name, actual, expected, codes, tolerance):
    assert [(key, y.dtype, y.shape) for key, y in actual.items()] == [
        (k, y.dtype, y.shape) for k, y in expected.items()
    ]
    # LiteRT rounds the input of dynamic-range weights, and rounds halves of integer results away from zero.
    tolerance = {"dynamic_range": 0.02, "four_bits": 0.02}.get(name, 0.04 if codes else tolerance)
    steps = {None: 0, "int16": 64}.get(codes, 1)
    used = slice(None)
    if name.startswith("fast_detector"):  # LiteRT leaves the other rows as they were
        used = slice(int(list(expected.values())[3][0]) * (2 if "two_classes" in name else 1))
    for key, y in expected.items():
        part = np.s_[:, used] if y.ndim > 1 else ...
        if y.dtype.kind == "f":
            np.testing.assert_allclose(actual[key][part], y[part], rtol=1e-4, atol=tolerance)
        elif y.dtype.itemsize > 2 and codes:
            assert np.mean(actual[key] == y) > 0.95
        else:
            assert np.abs(actual[key].astype(int) - y).max() <= steps


@pytest.mark.parametrize("name", CASES)
def test_the_conversion_and_the_compiled_model_compute_what_litert_does(name, tmp_path):
    net, codes = network(name), CASES[name][1]
    path, feeds = net.save(tmp_path / "m.tflite"), net.feeds()
    expected = interpreted(path, feeds, delegate=name in ("mediapipe", "dynamic_range", "four_bits", "lrn"))
    result = tidl_ep.convert(path)
    model = onnx.load(result.model)
    onnx.checker.check_model(model, full_check=True)
    assert_same(name, dict(zip(result.outputs, run_on_cpu(model, feeds), strict=True)), expected, codes, 1e-4)

    compiled = tidl_ep.compile(path, feeds, options={"tensor_bits": 8 if codes else 16, "accuracy_level": 0})
    if name.removesuffix("_uint8") not in PARTLY_OFFLOADED:
        assert [node.reason for node in compiled.placement.nodes if node.subgraph is None] == []
    assert_same(name, *tidl_ep.run(path, compiled.artifacts, feeds), expected, codes, 3e-3)


@pytest.mark.parametrize("name", ["face_detection_full_range_sparse", "selfie_segmentation"])
def test_real_models(name, tmp_path):
    path = Path(os.environ["TFLITE_MODELS"], f"{name}.tflite")
    result = tidl_ep.convert(path, tmp_path / "m.onnx")
    (details,) = Interpreter(str(path)).get_input_details()
    photo = Image.fromarray(astronaut()).resize(details["shape"][2:0:-1].tolist())
    feeds = {details["name"]: np.asarray(photo, np.float32)[None] / 255}
    expected = interpreted(path, feeds, delegate=True)
    assert tidl_ep.compile(path, feeds, tmp_path / "artifacts").placement.cpu_nodes == 0
    (fixed,) = tidl_ep.run(result.model, tmp_path / "artifacts", feeds)
    for key, real in zip(result.outputs, run_on_cpu(onnx.load(result.model), feeds), strict=True):
        for actual, least in ((real, 80), (fixed[key], 20)):
            (noise := Noise()).add(expected[key], actual)
            assert noise.db > least

"""Needs the `tensorflow` extra. scripts/checks/importers.sh installs it and runs this."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.onnx_graphs import run_on_cpu

import tidl_ep
from tidl_ep._importers.ti_config.keys import read_config
from tidl_ep._importers.ti_config.prepare import prepare

tf = pytest.importorskip("tensorflow", reason="scripts/checks/importers.sh runs this")

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (16, 20, 3), np.uint8)
WEIGHTS = [RNG.normal(0, 0.3, shape).astype("f") for shape in ((3, 3, 3, 8), (8,), (3, 3, 8, 1), (8, 5))]
CONFIG = """
inputNetFile = {}
outputNetFile = out/net.bin
outputParamsFile = out/io_
inData = a.png
inDataNorm = 1
inMean = 120 128 136
inScale = 0.0078125
"""


def network(x):
    x = tf.nn.relu6(tf.nn.bias_add(tf.nn.conv2d(x, WEIGHTS[0], 2, "SAME"), WEIGHTS[1]), name="features")
    x = tf.nn.max_pool2d(x + tf.nn.depthwise_conv2d(x, WEIGHTS[2], [1] * 4, "SAME"), 2, 2, "VALID")
    return tf.identity(tf.matmul(tf.reduce_mean(x, [1, 2]), WEIGHTS[3]), name="scores")


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("a.png")
    function = tf.function(network).get_concrete_function(tf.TensorSpec((1, *PIXELS.shape), name="image"))
    Path("net.pb").write_bytes(function.graph.as_graph_def().SerializeToString())
    Path("net.tflite").write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())
    for name in ("net.pb", "net.tflite"):
        Path(f"{name}.txt").write_text(CONFIG.format(name))


@pytest.mark.parametrize("name", ["net.pb", "net.tflite"])
def test_the_import_is_offloaded_and_computes_what_tensorflow_does(name):
    expected = network(((PIXELS[None] - np.array([120, 128, 136])) / 128).astype("f")).numpy()
    prepared = prepare(read_config(Path(f"{name}.txt")))
    np.testing.assert_allclose(run_on_cpu(prepared.model, prepared.frames[0].load())[0], expected, atol=1e-4)

    imported = tidl_ep.import_config(f"{name}.txt")
    assert imported.placement.cpu_nodes == 0
    (outputs,) = tidl_ep.run(imported.model, imported.artifacts, "a.png")
    np.testing.assert_allclose(*outputs.values(), expected, atol=0.03 * np.abs(expected).max())


def test_a_frozen_graph_is_cut_by_node_name():
    prepared = prepare(read_config(Path("net.pb.txt"), {"outDataNamesList": "features", "outLayout": 0}))
    assert run_on_cpu(prepared.model, prepared.frames[0].load())[0].shape == (1, 8, 8, 10)
    with pytest.raises(tidl_ep.Error, match="no node 'ghost'"):
        prepare(read_config(Path("net.pb.txt"), {"outDataNamesList": "ghost"}))


def test_an_operator_that_tf2onnx_lacks_is_named():
    function = tf.function(lambda x: tf.math.digamma(x, name="odd")).get_concrete_function(tf.TensorSpec((1, 4, 4, 3)))
    Path("net.pb").write_bytes(function.graph.as_graph_def().SerializeToString())
    with pytest.raises(tidl_ep.Error, match="Digamma node 'odd'"):
        prepare(read_config(Path("net.pb.txt")))


@pytest.mark.parametrize("model_type", [1, 3])
def test_another_kind_of_file_is_refused(model_type):
    with pytest.raises(tidl_ep.Error, match=r"a\.png is not a"):
        prepare(read_config(Path("net.pb.txt"), {"modelType": model_type, "inputNetFile": "a.png"}))


@pytest.mark.parametrize("shape", [None, (None, None, None, 3)])
def test_the_configuration_gives_a_placeholder_its_sizes(shape):
    function = tf.function(network).get_concrete_function(tf.TensorSpec(shape, name="image"))
    Path("net.pb").write_bytes(function.graph.as_graph_def(add_shapes=True).SerializeToString())
    prepared = prepare(read_config(Path("net.pb.txt"), {"inWidth": 20, "inHeight": 16, "inNumChannels": 3}))
    expected = network(((PIXELS[None] - np.array([120, 128, 136])) / 128).astype("f")).numpy()
    np.testing.assert_allclose(run_on_cpu(prepared.model, prepared.frames[0].load())[0], expected, atol=1e-4)


@pytest.mark.parametrize(("element_type", "factor"), [(1, 128), (0, 256)])
def test_the_older_dialects_default_factor(element_type, factor):
    Path("older.txt").write_text(CONFIG.format("net.pb").partition("inData")[0] + "sampleInData = a.png")
    prepared = prepare(read_config(Path("older.txt"), {"preProcType": 5, "inElementType": element_type}))
    expected = network((PIXELS[None].astype("f") - 128) / factor).numpy()
    np.testing.assert_allclose(run_on_cpu(prepared.model, prepared.frames[0].load())[0], expected, atol=1e-4)


def test_the_artifacts_of_a_frozen_graph_fit_any_later_conversion():
    images = tidl_ep.Preprocessing(scale=[1 / 255])
    compiled = tidl_ep.compile("net.pb", "a.png", images=images)
    assert compiled.placement.cpu_nodes == 0
    direct, converted = (
        tidl_ep.run(model, compiled.artifacts, "a.png", images=images)
        for model in ("net.pb", tidl_ep.convert("net.pb").model)
    )
    np.testing.assert_equal(direct, converted)

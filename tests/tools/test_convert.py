"""`convert`, and the other commands on models that are not ONNX."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support.caffe_models import CaffeNet, classifier
from support.onnx_graphs import run_on_cpu
from support.tflite_models import network

import tidl_ep
from tidl_ep._data.inputs import model_inputs

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 20, 3), np.uint8)


@pytest.fixture(autouse=True)
def models(tidl):
    Image.fromarray(PIXELS).save("a.png")
    classifier(net := CaffeNet((1, 3, 16, 20)))
    net.save(Path())
    for name in ("classifier", "classifier_int8", "classifier_uint8"):
        network(name).save(Path(f"{name}.tflite"))


@pytest.mark.parametrize("model", ["classifier_int8.tflite", "net.prototxt"])
def test_every_command_takes_the_file_and_its_artifacts_fit_the_onnx_form(model, tidl):
    assert tidl(f"check {model} --json")["cpu_nodes"] == 0
    data = "--data a.png --scale 1/255"
    tidl(f"compile {model} {data}")
    converted = tidl(f"convert {model} --json")["model"]
    assert converted == f"{Path(model).stem}.onnx"
    direct, as_onnx = (tidl(f"run {name} {model}.tidl {data} --top 3 --json") for name in (model, converted))
    assert direct == as_onnx
    assert tidl(f"compare {model} {model}.tidl {data} --json")["layers"][0]["db"] > 20
    assert tidl(f"bench {model} {model}.tidl --runs 1 --json")["layers"]


def test_a_changed_file_is_converted_again(tidl):
    tidl("compile classifier.tflite --data a.png -o art")
    net = network("classifier")
    net.tensors[1].data *= 2
    net.save(Path("classifier.tflite"))
    assert "compile" in tidl("run classifier.tflite art --data a.png --top 1", status=1)


def test_sizes_and_cuts(tidl):
    for model, flags, shape in (
        ("net.caffemodel", "--shape data=2x3x8x6 --to convolution0", (2, 8, 8, 6)),
        ("classifier.tflite", "--shape t0=2x8x6x3 --to t3", (2, 4, 3, 8)),
    ):
        result = onnx.load(tidl(f"convert {model} -o cut.onnx {flags} --json")["model"])
        (target,) = model_inputs(result)
        assert run_on_cpu(result, {target.name: np.zeros(target.shape, "f")})[0].shape == shape


def test_caffes_weights_are_found_only_if_there_is_no_doubt(tidl):
    Path("net.caffemodel").rename("iter_1.caffemodel")
    tidl("check net.prototxt")
    Path("iter_2.caffemodel").touch()
    assert "there are 2 beside it" in tidl("check net.prototxt", status=1)
    tidl("convert net.prototxt --weights iter_1.caffemodel")


def test_an_onnx_model_may_be_named_pb(tidl):
    tidl_ep.convert("classifier.tflite", "model.pb")
    assert tidl_ep.check("model.pb").cpu_nodes == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("convert net.prototxt", "net.onnx exists"),
        ("convert net.prototxt -o net.caffemodel", "is an input"),
        ("check net.prototxt --html net.caffemodel", "is an input"),
        ("convert classifier.tflite --shape x=1x2", "has no input 'x'"),
        ("convert classifier.tflite --shape t0=1x2", "does not fit"),
        ("convert classifier.tflite --to ghost", "has no tensor 'ghost'"),
        ("convert classifier.tflite --weights net.caffemodel", "holds its own weights"),
        ("check ghost.tflite", "cannot read the model ghost.tflite"),
        ("convert ghost.pb", "cannot read the model ghost.pb"),
        ("check ghost.prototxt", "no such file"),
    ],
)
def test_mistakes(line, message, tidl):
    Path("net.onnx").touch()
    assert message in tidl(line, status=1)


@pytest.mark.parametrize(("codes", "lowest", "zero"), [("int8", -128, -3), ("uint8", 0, 125)])
def test_integer_inputs_take_images(codes, lowest, zero, tidl):
    """Plain pixels span the integers. After a mean or a scale they are real values, which the model's scale rounds."""
    path = f"classifier_{codes}.tflite"
    model = onnx.load(tidl_ep.convert(path).model)
    keys = {"inputNetFile": path, "inData": "a.png", "outputNetFile": "n.bin", "outputParamsFile": "io_"}
    Path("config.txt").write_text("".join(f"{key} = {value}\n" for key, value in keys.items()))
    for mean, scale, fed in (
        (0, 1, PIXELS.astype(int) + lowest),
        (100, 1 / 64, np.rint((PIXELS - 100.0) / 2) + zero),
    ):
        (expected,) = run_on_cpu(model, {"t0": fed[None].astype(codes)})
        imported = tidl_ep.import_config("config.txt", {"inDataNorm": 1, "inMean": mean, "inScale": scale})
        assert imported.placement.cpu_nodes == 0
        images = tidl_ep.Preprocessing([mean], [scale])
        artifacts = tidl_ep.compile(path, "a.png", images=images).artifacts
        runs = tidl_ep.run(imported.model, imported.artifacts, "a.png") + tidl_ep.run(
            path, artifacts, "a.png", images=images
        )
        for outputs in runs:
            np.testing.assert_allclose(*outputs.values(), expected, atol=1)
    assert "stands for" in tidl(f"compile {path} --data a.png --mean 100 --scale 2", status=1)

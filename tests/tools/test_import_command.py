from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support.caffe_models import CaffeNet, classifier
from support.onnx_graphs import GraphBuilder, run_on_cpu

from tidl_ep import Error
from tidl_ep._data.frames import Frame, Picture
from tidl_ep._data.images import Preprocessing
from tidl_ep._data.inputs import Input
from tidl_ep._tools.postprocess import write_boxes, write_overlays

CONFIG = """inputNetFile = net.prototxt
inputParamsFile = net.caffemodel
outputNetFile = out/net.bin
outputParamsFile = out/io_
inData = list.txt
inDataFormat = 0
resizeWidth = 16
resizeHeight = 16
inDataNorm = 1
inMean = 104 117 123
inScale = 0.02 0.02 0.02
"""


@pytest.fixture
def config(tidl, tmp_path):
    net = CaffeNet((1, 3, 12, 12))
    classifier(net)
    net.save(tmp_path)
    for name in "ab":
        Image.fromarray(net.rng.integers(0, 256, (16, 16, 3), np.uint8)).save(f"{name}.png")
    Path("list.txt").write_text("a.png 1\nb.png 2\n")
    Path("config.txt").write_text(CONFIG)


def test_an_import_writes_tis_files_and_a_command_that_runs(config, tidl):
    result = tidl("import config.txt --postProcType 1 --writeTraceLevel=3 --numParamBits 12 --json")
    assert result["placement"]["cpu_nodes"] == 0
    assert Path("out/net.bin").read_bytes() == Path(result["artifacts"], "subgraph_0_tidl_net.bin").read_bytes()
    assert Path("out/io_1.bin").exists() and "prob" in Path("out/net.bin.layer_info.txt").read_text()
    assert {path.suffix for path in Path("out/trace").iterdir()} >= {".y", ".bin"}
    assert max(layer["weight_bits"] or 0 for layer in tidl(f"inspect {result['artifacts']} --json")["layers"]) == 12

    tidl(result["run_command"].removeprefix("tidl-ep"))
    scores = np.load("out/outputs.npz")["prob"]
    np.testing.assert_array_equal(np.fromfile("out/config.txt_stats_tool_out.bin", "<f4"), scores.ravel())
    pixels = np.asarray(Image.open("a.png"))[2:14, 2:14, ::-1].transpose(2, 0, 1)[None].copy()
    np.testing.assert_allclose(scores[0], run_on_cpu(onnx.load(result["model"]), {"data_raw": pixels})[0], atol=0.01)
    assert [(x["classes"][0], x["label"]) for x in result["classes"]] == [
        (scores[0].argmax(), 1),
        (scores[1].argmax(), 2),
    ]


def test_masks_are_drawn_and_other_forms_are_passed_over_with_a_note(config, tidl):
    assert "out/net_1_b.png" in tidl("import config.txt --postProcType 3 --outDataNamesList convolution0")
    assert Image.open("out/net_1_b.png").size == (12, 12)
    tidl("import config.txt --postProcType 3 --inMean 1 2 3")
    assert "postProcType = 3: skipped: an output of shape [1, 6] is not a mask" in tidl.errors


def test_float_imports_run_on_the_engine(config, tidl):
    result = tidl("import config.txt --numParamBits 32 --json")
    assert result["placement"]["subgraphs"] == 1 and "nothing is offloaded" not in tidl.errors
    assert np.fromfile("out/config.txt_stats_tool_out.bin", "<f4").sum() == pytest.approx(2)


def test_a_failed_import_leaves_the_earlier_one_working(config, tidl):
    command = tidl("import config.txt --json")["run_command"].removeprefix("tidl-ep")
    assert "ghost" in tidl("import config.txt --inMean 1 2 3 --params16bitNamesList ghost", status=1)
    tidl(command)
    statistics = np.fromfile("out/config.txt_stats_tool_out.bin", "<f4")
    np.testing.assert_array_equal(np.load("out/outputs.npz")["prob"].ravel(), statistics)


def test_inputs_are_never_overwritten(config, tidl):
    g = GraphBuilder()
    onnx.save(g.model(g.conv(g.input([1, 3, 12, 12]), 3, 2)), "net.prepared.onnx")
    for overrides in ("--outputNetFile net.caffemodel", "--inputNetFile net.prepared.onnx --outputNetFile net.bin"):
        assert "is an input of this command" in tidl(f"import config.txt {overrides}", status=1)


def draw(writer, outputs, tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / "a.png")
    frame, target = Frame("a", dict, [Picture((tmp_path / "a.png",))]), Input("x", np.dtype("f"), (1, 3, 30, 40))
    (path,) = writer(frame, outputs, target, Preprocessing(), tmp_path / "drawn")
    return np.asarray(Image.open(path)).any(2)


BOXES = np.array([[[10, 6, 30, 24, 0.9, 3], [0, 0, 5, 5, 0.1, 1]]])


@pytest.mark.parametrize(
    "outputs",
    [[BOXES], [BOXES[..., :5], BOXES[..., 5]], [BOXES[..., :4] / [40, 30, 40, 30], BOXES[..., 5], BOXES[..., 4]]],
)
def test_each_form_of_detections_draws_the_confident_box(outputs, tmp_path):
    drawn = draw(write_boxes, outputs, tmp_path)
    assert drawn[24, 10:31].all() and drawn[6:25, 10].all() and not drawn[:6].any()


def test_raw_detector_heads_are_no_known_form(tmp_path):
    with pytest.raises(Error, match="no known form"):
        draw(write_boxes, [np.zeros((1, 100, 85))], tmp_path)


MASK = np.tri(30, 40, dtype=bool)


@pytest.mark.parametrize(
    "output",
    [
        MASK[None] * 7,
        MASK[None, None] * 0.6 + 0.2,
        MASK[None, ..., None] - 0.6,
        np.stack([~MASK, MASK], -1)[None] * 1.0,
    ],
)
def test_each_form_of_mask_tints_the_same_pixels(output, tmp_path):
    np.testing.assert_array_equal(draw(write_overlays, output, tmp_path), MASK)

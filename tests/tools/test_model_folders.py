"""TI's model folders, read and written."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from PIL import Image
from support.onnx_graphs import GraphBuilder
from support.sessions import signal_to_noise

import tidl_ep
from tidl_ep import Preprocessing
from tidl_ep._data.frames import find_frames
from tidl_ep._data.images import window_of
from tidl_ep._importers.ti_folder.reading import model_folder
from tidl_ep._tools.workflow import image_rule, inputs_of

PARAMETERS = """
task_type: classification
metric: {label_offset_pred: 1}
preprocess:
  crop: 16
  resize: 20
  reverse_channels: true
  resize_with_pad: false
session:
  session_name: onnxrt
  model_id: cl-0000
  model_path: /home/first/work/model/net.onnx
  artifacts_folder: /home/first/work/artifacts
  input_optimization: false
  input_mean: !!python/tuple [10, 20, 30]
  input_scale: [1e-2, 0.02, 0.03]
  runtime_options:
    tensor_bits: 16
    import: 'no'
    accuracy_level: null
    advanced_options: {calibration_frames: 2}
    advanced_options:log_file_name: escaped.log
    advanced_options:quant_params_proto_path: escaped.prototxt
"""


@pytest.fixture(autouse=True)
def folder(tidl):
    g = GraphBuilder()
    Path("zoo/model").mkdir(parents=True)
    onnx.save(g.model(g.op("Relu", g.conv(g.input([1, 3, 16, 16]), 3, 4))), "zoo/model/net.onnx")
    Path("zoo/param.yaml").write_text(PARAMETERS)
    Path("zoo/dataset.yaml").write_text("categories: []")
    Path("photos").mkdir()
    for index in range(3):
        Image.fromarray(g.rng.integers(1, 256, (20, 40, 3), np.uint8)).save(f"photos/{index}.png")


def edit(name="param.yaml", **sections):
    document = yaml.safe_load(PARAMETERS.replace("!!python/tuple", ""))
    Path("zoo", name).write_text(yaml.safe_dump({**document, **{k: document[k] | v for k, v in sections.items()}}))
    return model_folder(Path("zoo", name))


def first_frame(rule):
    return find_frames("photos/0.png", inputs_of("zoo/model/net.onnx"), rule)[0].load()["x0"][0].transpose(1, 2, 0)


def test_compile_run_and_package(tidl):
    assert tidl("compile zoo --data photos --json")["frames"] == 2
    assert tidl("inspect zoo/artifacts --json")["options"]["tensor_bits"] == "16" and not list(Path().rglob("escaped*"))
    rule, pixels = image_rule(None, "zoo/artifacts"), np.asarray(Image.open("photos/0.png"))
    expected = (pixels[2:18, 12:28, ::-1] - np.array([10, 20, 30])) * [0.01, 0.02, 0.03]
    np.testing.assert_allclose(first_frame(rule), expected, atol=1e-5)

    tidl("package zoo --data photos -o shipped --model-folder")
    assert "the same bits" in tidl("verify shipped --runs 1")
    assert "exists already" in tidl("package zoo --data photos -o shipped --model-folder", status=1)
    written = yaml.safe_load(Path("shipped/param.yaml").read_text())
    assert (written["task_type"], written["metric"]) == ("classification", {"label_offset_pred": 1})
    assert written["session"]["input_details"] == [{"name": "x0", "shape": [1, 3, 16, 16], "type": "tensor(float)"}]
    assert Path("shipped", written["session"]["model_path"]).is_file() and Path("shipped/dataset.yaml").is_file()
    assert model_folder(Path("shipped")).preprocessing() == rule
    np.testing.assert_equal(tidl_ep.run("shipped", None, "photos"), tidl_ep.run("zoo", None, "photos"))


def test_flags_overrule_it_and_ti_artifacts_are_kept(tidl):
    Path("zoo/artifacts").mkdir()
    Path("zoo/artifacts/onnxrtMetaData.txt").write_text("numGraphNodes=2")
    assert tidl("compile zoo --data photos --bits 8 --rgb --json")["artifacts"] == "zoo/model/net.onnx.tidl"
    assert Path("zoo/artifacts/onnxrtMetaData.txt").read_text() == "numGraphNodes=2"
    assert tidl_ep.inspect("zoo/model/net.onnx.tidl").options["tensor_bits"] == "8"
    rule = image_rule(None, "zoo/model/net.onnx.tidl")
    assert (rule.bgr, rule.mean) == (False, (10, 20, 30))
    assert tidl("bench zoo --runs 1")


@pytest.mark.parametrize(("padding", "rows"), [(True, slice(4, 12)), ([True, "corner"], slice(0, 8))])
@pytest.mark.parametrize("colour", [None, [7, 7, 7]])
def test_padding(tidl, padding, rows, colour):
    preprocess = {"resize": 16, "resize_with_pad": padding, "pad_color": colour, "reverse_channels": False}
    rule = edit(preprocess=preprocess, session={"input_optimization": True}).preprocessing()
    expected = np.full((16, 16, 3), colour or 0, "f")
    expected[rows] = Image.open("photos/0.png").resize((16, 8), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(first_frame(rule), expected)
    tidl("compile zoo --data photos")
    tidl("package zoo/model/net.onnx zoo/artifacts --data photos -o shipped --model-folder --task detection")
    np.testing.assert_array_equal(first_frame(model_folder(Path("shipped")).preprocessing()), expected)


def test_a_camera_model_pads_in_the_same_way(tidl):
    preprocess = {"resize": 16, "resize_with_pad": True, "pad_color": 200}
    edit(preprocess=preprocess)
    tidl("compile zoo --data photos")
    tidl("compile zoo --data photos --input-format bgr --frame-size 40x20 --one-file camera.onnx")
    Image.new("RGB", (40, 20), (90, 30, 10)).save("flat.png")
    ((expected,), (actual,)) = (tidl_ep.run(model, None, "flat.png")[0].values() for model in ("zoo", "camera.onnx"))
    assert signal_to_noise(expected, actual) > 40
    assert window_of((40, 20), (16, 16), model_folder(Path("zoo")).preprocessing()) == (0, 4, 16, 12)
    tidl("package camera.onnx --data photos -o shipped --model-folder --task detection")
    assert yaml.safe_load(Path("shipped/param.yaml").read_text())["preprocess"]["reverse_channels"]
    assert tidl("verify shipped --runs 1") and tidl("bench shipped --runs 1")


def test_a_zoo_configuration_has_not_yet_put_the_mean_into_the_model():
    described = edit("net_config.yaml", session={"input_optimization": True}, preprocess={"resize": [20, 24]})
    assert described.preprocessing() == Preprocessing(
        (10, 20, 30), (0.01, 0.02, 0.03), True, "stretch", (24, 20), (16, 16)
    )
    assert described.artifacts == Path("zoo/model/net.onnx.tidl")


def test_mistakes_name_the_key(tidl):
    for section, key, value in [
        ("preprocess", "crop", 12),
        ("preprocess", "resize", [1, 2, 3]),
        ("preprocess", "reverse_channels", "maybe"),
        ("session", "input_mean", ["a"]),
        ("session", "model_path", None),
        ("session", "runtime_options", [1]),
    ]:
        edit(**{section: {key: value}})
        assert f"param.yaml: {section}.{key} must be" in tidl("compile zoo --data photos", status=1)
    for text, verdict in [
        ("a: [", "not valid YAML"),
        ("!!python/name:os.system", "not valid YAML"),
        ("", "no section"),
    ]:
        Path("zoo/param.yaml").write_text(text)
        assert verdict in tidl("compile zoo --data photos", status=1)
    assert "without param.yaml" in tidl("compile photos --data photos", status=1)

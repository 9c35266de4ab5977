from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from scipy import ndimage
from support.lowering import assert_lowers, kinds
from support.onnx_graphs import GraphBuilder, run_on_cpu

import tidl_ep
from tidl_ep import Preprocessing
from tidl_ep._compiler.simplify import simplify
from tidl_ep._data.cameras import Camera
from tidl_ep._data.frames import find_frames
from tidl_ep._data.inputs import model_inputs
from tidl_ep._importers.camera_input import with_camera_input

NORMALISED = {"mean": [120, 110, 100], "scale": [1 / 60, 1 / 50, 1 / 70]}


def photo(path, size, seed=0):
    """Smooth, so that resizing with and without antialiasing agree."""
    coarse = np.random.default_rng(seed).integers(30, 226, (3, 3, 3), np.uint8)
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(path)
    return path


def passing_on(shape, opset=17, **arguments):
    g = GraphBuilder(opset)
    return g.model(g.op("Identity", g.input(shape, **arguments)))


@pytest.mark.parametrize("format_", ["rgb", "bgr", "gray", "nv12"])
@pytest.mark.parametrize(
    ("model", "frame", "rule"),
    [
        (passing_on([1, 3, 32, 48]), None, Preprocessing(**NORMALISED)),
        (passing_on([1, 3, 32, 32], opset=9), (96, 54), Preprocessing(bgr=True, resize="pad", **NORMALISED)),
        (passing_on([2, 32, 32, 3], opset=11), (96, 64), Preprocessing(resize="crop", resize_to=(40, 40))),
        (passing_on([1, 32, 48]), (64, 64), Preprocessing(scale=[1 / 255])),
        (passing_on([1, 3, 8, 8], declared=["n", 3, "h", "w"]), (64, 48), Preprocessing(size=(48, 32))),
        (passing_on([1, 32, 32, 3], dtype=np.int8), (64, 48), Preprocessing(bgr=True)),
    ],
)
def test_the_new_model_sees_what_the_image_flags_give(format_, model, frame, rule, tmp_path):
    path = photo(tmp_path / "a.png", frame or (48, 32))
    if format_ == "gray":
        Image.open(path).convert("L").save(path)
    wrapped = with_camera_input(onnx.load_from_string(model.SerializeToString()), Camera(format_, frame), rule)
    onnx.checker.check_model(wrapped, full_check=True)
    (plain,) = find_frames(path, model_inputs(model), rule)
    (camera,) = find_frames(path, model_inputs(wrapped), Preprocessing(resize=rule.resize))
    (actual,), expected = run_on_cpu(wrapped, camera.load()), plain.load()["x0"]
    assert (actual.dtype, actual.shape, camera.load()["x0"].dtype) == (expected.dtype, expected.shape, np.uint8)
    assert np.abs(actual.astype(float) - expected).mean() < 1.5 * max(rule.scale)
    np.testing.assert_allclose(camera.fit(path, None).window, plain.fit(path, None).window, atol=0.5)


@pytest.mark.parametrize(
    ("yuv", "red"),
    [("bt601", (81, 90, 240)), ("bt601-full", (76, 85, 255)), ("bt709", (63, 102, 240)), ("bt709-full", (54, 99, 255))],
)
def test_nv12_follows_its_standard(yuv, red):
    camera = Camera("nv12", (2, 2), yuv)
    frame = np.uint8([[red[0]] * 2, [red[0]] * 2, red[1:]])
    np.testing.assert_allclose(camera.frame_of(np.full((2, 2, 3), (255, 0, 0), np.uint8)), frame, atol=0.6)
    (rgb,) = run_on_cpu(with_camera_input(passing_on([1, 3, 2, 2]), camera, Preprocessing()), {"x0": frame[None]})
    np.testing.assert_allclose(rgb[0, :, 0, 0], (255, 0, 0), atol=1.5)


def test_resizing_is_plain_bilinear():
    frame = np.random.default_rng(0).integers(0, 256, (1, 45, 80, 3), np.uint8)
    model = with_camera_input(passing_on([1, 16, 24, 3]), Camera("rgb", (80, 45)), Preprocessing())
    expected = ndimage.zoom(frame.astype(float), (1, 16 / 45, 24 / 80, 1), order=1, grid_mode=True, mode="nearest")
    np.testing.assert_allclose(run_on_cpu(model, {"x0": frame})[0], expected, atol=0.01)


@pytest.mark.parametrize("format_", ["rgb", "bgr", "gray", "nv12"])
@pytest.mark.parametrize("resize", ["stretch", "pad", "crop"])
def test_the_preparation_is_one_layer(format_, resize):
    g, camera = GraphBuilder(), Camera(format_, (40, 24))
    model = g.model(g.conv(g.input([1, 3, 16, 16]), 3, 8))
    model = with_camera_input(model, camera, Preprocessing(resize=resize, **NORMALISED))
    graph = simplify(assert_lowers(model, {"x0": g.rng.integers(0, 256, (1, *camera.shape(camera.size)), np.uint8)}))
    assert [x.split()[0] for x in kinds(graph) if x not in ("slice", "reshape", "transpose")] == ["picture", "conv"]


def test_compile_run_bench_and_evaluate(tidl):
    g = GraphBuilder()
    onnx.save(g.model(g.conv(g.op("Relu", g.conv(g.input([1, 3, 32, 32]), 3, 8)), 8, 4)), "m.onnx")
    Path("photos").mkdir()
    for seed in range(4):
        photo(f"photos/{seed}.png", (50 + 10 * seed, 60), seed)
    line = "compile m.onnx --data photos --mean 128 --scale 1/128 --resize pad --input-format nv12 --frame-size 96x54"
    result = tidl(f"{line} --one-file one.onnx --json")
    assert (result["model"], result["artifacts"]) == ("m.nv12.onnx", "m.nv12.onnx.tidl")
    assert {node["subgraph"] for node in result["placement"]["nodes"]} == {0}
    both = "m.nv12.onnx m.nv12.onnx.tidl"
    assert tidl(f"compare {both} --data photos --json")["outputs"][0]["db"] > 28
    assert tidl("evaluate m.nv12.onnx one.onnx --data photos --json")["scores"][0]["compiled"] > 80
    assert "picture" in [layer["kind"] for layer in tidl(f"bench {both} --data photos --runs 1 --json")["layers"]]
    tidl("run one.onnx --data photos/0.png --overlay masks")
    assert Image.open("masks/0_0.png").size == (32, 32)

    frames = g.rng.integers(0, 256, (2, 81, 96), np.uint8)
    frames.tofile("clip.nv12")
    raw, arrays = (tidl_ep.run(*both.split(), data) for data in ("clip.nv12", frames))
    np.testing.assert_array_equal(*([list(outputs.values()) for outputs in side] for side in (raw, arrays)))

    assert "leave out --scale" in tidl(f"run {both} --data photos --top 1 --scale 1/128", status=1)
    assert "--input-format wrote" in tidl("run m.onnx m.nv12.onnx.tidl --data photos --top 1", status=1)
    assert "already" in tidl("compile m.nv12.onnx --data photos --input-format rgb", status=1)
    assert "even sides" in tidl(f"{line} --frame-size 95x54", status=1)
    assert "none of rgb" in tidl("compile m.onnx --data photos --input-format yuyv", status=1)
    assert "--input-format too" in tidl("compile m.onnx --data photos --frame-size 96x54", status=1)
    tidl("compile m.onnx --data missing --input-format rgb", status=1)
    assert not Path("m.rgb.onnx").exists()

"""The EPContext model, through the commands."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support.sessions import open_session, run_with_placement, settings
from support.tool_models import small_classifier

import tidl_ep


@pytest.fixture(scope="module")
def made_once(tmp_path_factory):
    folder, (g, model) = tmp_path_factory.mktemp("one_file"), small_classifier()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")
    Image.fromarray(g.rng.integers(0, 256, (32, 32, 3), np.uint8)).save(folder / "photo.png")
    images = tidl_ep.Preprocessing(scale=[1 / 255])
    tidl_ep.compile(folder / "model.onnx", folder / "photo.png", images=images, one_file=folder / "one.onnx")
    return folder


@pytest.fixture
def made(made_once, tidl):
    shutil.copytree(made_once, ".", dirs_exist_ok=True)
    return tidl_ep.run("model.onnx", None, "photo.png")[0]


def test_it_needs_nothing_else(made, tidl):
    inspection, source = tidl("inspect model.onnx.tidl --json"), onnx.load("model.onnx")
    assert tidl("bench model.onnx one.onnx --runs 1 --json")["cpu_provider"]
    shutil.rmtree("model.onnx.tidl")
    Path("model.onnx").unlink()
    Path("weights").unlink()
    tidl("run one.onnx --data photo.png -o out.npz")  # with the stored scale
    for name, expected in made.items():
        np.testing.assert_array_equal(np.load("out.npz")[name][0], expected)
    assert tidl("inspect one.onnx --json") == inspection
    timed = tidl("bench one.onnx --runs 1 --json")
    assert timed["cpu_provider"] is None and {layer["subgraph"] for layer in timed["layers"]} == {0, 1}
    assert "name the float model" in tidl("bench one.onnx --runs 1")
    outcome = run_with_placement("one.onnx", None, [{"x0": np.zeros((1, 3, 32, 32), "f")}])
    assert outcome.subgraphs == 2 and "Det" in outcome.on_cpu
    model = onnx.load("one.onnx")
    assert model.ir_version == source.ir_version
    assert {entry.domain for entry in model.opset_import} == {"", "com.microsoft"}


@pytest.mark.parametrize("with_record", [True, False])
def test_one_that_onnx_runtime_wrote_with_its_networks_beside_it(made, tidl, with_record):
    options = settings()
    options.add_session_config_entry("ep.context_enable", "1")
    open_session("model.onnx", None, {"artifacts_folder": "model.onnx.tidl"}, options)
    if not with_record:  # as the first release wrote it
        model = onnx.load("model_ctx.onnx")
        for node in model.graph.node:
            for attribute in [attribute for attribute in node.attribute if attribute.name == "tidl_ep_record"]:
                node.attribute.remove(attribute)
        onnx.save(model, "model_ctx.onnx")
    inspection = tidl("inspect model_ctx.onnx --html page.html --json")
    assert (inspection["placement"]["subgraphs"], inspection["calibration_frames"]) == (2, with_record)
    assert len(tidl("bench model_ctx.onnx --runs 1 --json")["layers"]) == len(inspection["layers"])
    Path("model_ctx_subgraph_1_tidl_net.bin").unlink()
    assert "model_ctx_subgraph_1_tidl_net.bin" in tidl("inspect model_ctx.onnx", status=1)


def test_mistakes(made, tidl):
    assert "leave out model.onnx.tidl" in tidl("bench one.onnx model.onnx.tidl", status=1)
    assert "neither an artifacts folder" in tidl("inspect model.onnx", status=1)
    assert "compiled already" in tidl("compile one.onnx --data photo.png", status=1)
    assert "is an input" in tidl("inspect one.onnx --html one.onnx", status=1)
    assert "is an input" in tidl("compile model.onnx --data photo.png --one-file weights", status=1)
    assert "nothing is offloaded" in tidl(
        "compile model.onnx --data photo.png --option max_num_subgraphs=0 --one-file x.onnx", status=1
    )
    content = bytearray(Path("one.onnx").read_bytes())
    content[content.index(b"ep_cache_context") + 500] ^= 1
    Path("one.onnx").write_bytes(content)
    assert "one.onnx is damaged" in tidl("inspect one.onnx", status=1)

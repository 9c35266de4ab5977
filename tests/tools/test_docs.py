"""Runs the examples in the tools' pages, and holds their lists to the code."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support.onnx_graphs import GraphBuilder
from support.tflite_models import CASES, network

from tidl_ep._importers.caffe.convert import CONVERTERS, canonical
from tidl_ep._importers.tflite.operators import CONVERTERS as TFLITE_CONVERTERS
from tidl_ep._importers.ti_config.keys import IGNORED_KEYS, KEYS

DOCS = Path(__file__).parents[2] / "docs"
MIGRATING = (DOCS / "migrating-from-ti.md").read_text()
IMPORTING = (DOCS / "importing.md").read_text()


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("page", ["commands.md", "debugging.md", "migrating-from-ti.md", "evaluation.md", "cameras.md"])
def test_the_examples_run(page, tidl):
    g = GraphBuilder()
    x = g.op("GlobalAveragePool", g.op("Relu", g.conv(g.input([1, 3, 32, 32]), 3, 8)))
    onnx.save(g.model(g.op("Gemm", g.op("Flatten", x), g.weights(10, 8), transB=1)), "model.onnx")
    network("classifier").save(Path("model.tflite"))
    Path("photos").mkdir()
    for index in range(3):
        Image.fromarray(g.rng.integers(0, 256, (40, 48, 3), np.uint8)).save(f"photos/{index}.jpg")
    Path("list.txt").write_text("photos/0.jpg 3\nphotos/1.jpg 5\n")
    Path("config.txt").write_text(blocks(MIGRATING, "ini")[0])

    if page == "evaluation.md":
        tidl("compile model.onnx --data photos --scale 1/255 -o artifacts")
    text = (DOCS / page).read_text()
    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    assert lines
    for line in lines:
        assert tidl(line.removeprefix("tidl-ep ")), line
    for code in blocks(text, "python"):
        exec(code, {})


def test_every_key_and_caffe_layer_is_listed():
    assert [key for key in (*KEYS, *IGNORED_KEYS) if f"`{key}`" not in MIGRATING] == []
    assert set(CONVERTERS) <= set(map(canonical, re.findall(r"\w+", IMPORTING.partition("## Caffe")[2])))


def test_every_tflite_operator_is_listed_and_has_a_test():
    tested = {operator[0] for name in CASES for operator in network(name).operators}
    assert set(TFLITE_CONVERTERS) == tested
    assert tested <= set(re.findall(r"\w+", IMPORTING))

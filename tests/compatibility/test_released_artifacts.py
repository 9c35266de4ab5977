"""Artifacts of every released format must load and give the bytes that they gave then. Never regenerate these.

Each folder holds a model, its artifacts at 8 or 16 bits, an input, and the outputs.
"""

from pathlib import Path

import numpy as np
import pytest
from support.engine import assert_same_bits
from support.sessions import Level, run_with_placement, settings

from tidl_ep import _engine
from tidl_ep._compiler.graph.engine import deserialize
from tidl_ep._compiler.graph.schema import KINDS

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("format_*/*/*_bits"))


@pytest.mark.parametrize("family", _engine.kernel_families())
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: str(folder.relative_to(HERE)))
def test_released_artifacts_give_the_same_bytes(folder, family, monkeypatch):
    monkeypatch.setenv("TIDL_EP_ISA", family)
    outcome = run_with_placement(folder.parent / "model.onnx", folder, [dict(np.load(folder.parent / "input.npz"))])
    assert not outcome.on_cpu
    for actual, expected in zip(outcome.results[0], np.load(folder / "outputs.npz").values(), strict=True):
        assert_same_bits(actual, expected)


def test_a_released_hash_of_a_split_still_matches():
    folder = HERE / "format_1/split"
    model, feed = (folder / "model.onnx").read_bytes(), dict(np.load(folder / "input.npz"))
    assert not run_with_placement(model, folder / "8_bits", [feed], None, settings(Level.ORT_DISABLE_ALL)).on_cpu


def test_they_hold_every_kind_of_layer():
    graphs = [deserialize(path.read_bytes())[0] for path in HERE.glob("format_*/*/*/*_net.bin")]
    assert {layer.kind for graph in graphs for layer in graph.layers} == set(KINDS)

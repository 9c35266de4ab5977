"""The runtime's check of each frame."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.engine import assert_same_bits
from support.onnx_graphs import GraphBuilder
from support.quantizing import chain
from support.sessions import Refusal, compile_model, open_session

import tidl_ep

FORMAT_1 = Path(__file__).parents[1] / "compatibility/format_1/convolutions"
SPOILT = {
    "NaN": lambda x: np.where(x > 0.99, np.float32(np.nan), x),
    "clipped": lambda x: x * 255,
    "swamp": lambda x: x / 5000,
}


@pytest.mark.parametrize("word", SPOILT)
def test_a_spoilt_frame_draws_one_warning_and_is_counted(compiled, capfd, word):
    session = compiled.open()
    for frame in compiled.frames:
        session.run(None, frame)
    assert tidl_ep.out_of_range(session) == {} and "warning" not in capfd.readouterr().err
    for frame in compiled.frames:
        session.run(None, {"x0": SPOILT[word](frame["x0"])})
    (line,) = re.findall("warning: .*", capfd.readouterr().err)
    assert word in line and re.search(r"the input 'x0' holds .* to .*calibrated for -\S+ to", line)
    assert tidl_ep.out_of_range(session) == {"x0": len(compiled.frames)}


def test_the_policies_differ_in_no_bit(compiled, capfd):
    good, bad = compiled.frames[0], {"x0": compiled.frames[0]["x0"] * 255}
    warning, ignoring, strict = (compiled.open({"on_out_of_range": policy}) for policy in ("warn", "ignore", "error"))
    ignored = ignoring.run(None, bad)[0]
    assert "warning" not in capfd.readouterr().err
    assert_same_bits(warning.run(None, bad)[0], ignored)
    for _ in range(2):
        with pytest.raises(Refusal, match=r"'x0' holds.*on_out_of_range"):
            strict.run(None, bad)
    assert_same_bits(strict.run(None, good)[0], ignoring.run(None, good)[0])


@pytest.mark.parametrize("bits", [8, 16])
def test_an_inner_tensor_that_a_shifted_scene_clips(tmp_path, capfd, bits):
    g = GraphBuilder()
    blurred = g.op("Conv", g.input([1, 16, 24, 24]), np.abs(g.weights(16, 16, 7, 7)), name="blur")
    model = g.model(chain(g, blurred, 16, 16, 4))
    compile_model(model, tmp_path, g.frames(), {"tensor_bits": bits})
    session, silent = (open_session(model, tmp_path, {"on_out_of_range": policy}) for policy in ("warn", "ignore"))
    for frame in g.frames(20):
        session.run(None, frame)
    assert tidl_ep.out_of_range(session) == {}
    shifted = {"x0": np.abs(g.feeds()["x0"])}
    assert_same_bits(session.run(None, shifted)[0], silent.run(None, shifted)[0])
    assert tidl_ep.out_of_range(session) == {"blur:0": 1} and "the tensor 'blur:0' holds" in capfd.readouterr().err


@pytest.mark.parametrize(("target", "is_noticed"), [(20, False), (42, True)])
def test_a_high_target_makes_mild_clipping_matter(tmp_path, target, is_noticed):
    g = GraphBuilder()
    model = g.model(g.conv(g.input([1, 16, 24, 24]), 16, 16, 1))
    compile_model(model, tmp_path, g.frames(), {"target_db": target, "accuracy_level": 0})
    session = open_session(model, tmp_path)
    session.run(None, {"x0": g.feeds()["x0"] * 1.15})
    assert bool(tidl_ep.out_of_range(session)) == is_noticed


def test_clipping_that_a_qdq_model_prescribes_is_no_excursion(tmp_path):
    g = GraphBuilder()
    form = 0.001, np.uint8(0)
    clamped = g.op("DequantizeLinear", g.op("QuantizeLinear", g.conv(g.input([1, 8, 9, 9]), 8, 8), *form), *form)
    compile_model(model := g.model(g.conv(clamped, 8, 8)), tmp_path, g.frames())
    session = open_session(model, tmp_path, {"on_out_of_range": "error"})
    session.run(None, g.feeds())
    assert tidl_ep.out_of_range(session) == {}


@pytest.mark.parametrize("folder", ["8_bits", "16_bits"])
@pytest.mark.parametrize("word", ["NaN", "clipped"])
def test_artifacts_of_format_1_are_checked_too(folder, word):
    session = open_session(FORMAT_1 / "model.onnx", FORMAT_1 / folder, {"on_out_of_range": "error"})
    session.run(None, feed := dict(np.load(FORMAT_1 / "input.npz")))
    with pytest.raises(Refusal, match=word):
        session.run(None, {name: SPOILT[word](array / array.max()) for name, array in feed.items()})

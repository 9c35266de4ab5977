"""What calibration has not seen, and values that no fixed-point format suits."""

import warnings

import numpy as np
import pytest
from onnx import TensorProto
from scipy.ndimage import gaussian_filter
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.quantizing import chain
from support.sessions import assert_offloads, compile_model, open_session

from tidl_ep._compiler.calibrate.scenes import SCENES, hard_scenes

NO_FLOOR = {"target_db": 0}  # which would rescue some of these


def network(g, x, channels=8):
    return chain(g, x, channels, 16, 8)


@pytest.mark.parametrize("rest", [0, -1])
def test_a_state_that_calibration_saw_at_rest(capfd, rest):
    g = GraphBuilder()
    joined = g.op("Add", g.conv(g.input([1, 8, 8, 8]), 8, 8), g.conv(state := g.input([1, 8, 8, 8], -3, 3), 8, 8))
    frames = [frame | {state: np.full_like(frame[state], rest)} for frame in g.frames()]
    assert_offloads(g.model(network(g, joined)), frames, NO_FLOOR, more_feeds=g.frames(2), min_db=35)
    assert f"'{state}' was {rest} throughout every calibration frame" in capfd.readouterr().err


def test_channels_that_calibration_saw_at_rest(capfd):
    g = GraphBuilder()
    model, frames = g.model(network(g, g.input([1, 8, 8, 8]))), g.frames()
    unseen = g.frames(2)
    for pair in (*frames, *unseen):
        pair["x0"][:, 6:] *= 3 * any(pair is frame for frame in unseen)
    assert_offloads(model, frames, NO_FLOOR, more_feeds=unseen, min_db=35)
    assert "constant channels (6, 7)" in capfd.readouterr().err


def test_a_tensor_that_was_always_empty(capfd):
    g = GraphBuilder()
    prompts = g.op("MatMul", g.input([5, 16], -9, 9, declared=["n", 16]), g.weights(16, 16))
    tokens = g.op("Concat", g.op("MatMul", g.input([20, 16]), g.weights(16, 16)), prompts, axis=0)
    model = g.model(g.op("MatMul", g.op("Relu", tokens), g.weights(16, 16)))
    assert_offloads(model, [g.feeds(x0=[0, 16]) for _ in range(4)], NO_FLOOR, more_feeds=g.frames(2), min_db=35)
    assert "was empty in every calibration frame" in capfd.readouterr().err


@pytest.mark.parametrize("reader", ["Equal", "Cast", "Floor"])
def test_counts_stay_whole(reader):
    g = GraphBuilder()
    present = g.op("Cast", g.input([1, 4, 12, 12], 0, 2, np.uint8), to=TensorProto.FLOAT)
    counts = g.op("Conv", g.op("Conv", present, np.ones((4, 4, 3, 3))), np.ones((1, 4, 3, 3)))
    arguments = {"Equal": ([648.0], {}), "Cast": ([], {"to": TensorProto.INT64}), "Floor": ([], {})}[reader]
    assert_offloads(
        g.model(g.op(reader, counts, *arguments[0], **arguments[1])), g.frames(), NO_FLOOR, on_cpu={reader}, min_db=150
    )


def test_coordinates_before_a_small_matrix():
    g = GraphBuilder()
    centres = g.op("Add", g.op("MatMul", g.input([1, 50, 16]), g.weights(16, 4)), g.rng.uniform(0, 4000, (50, 4)))
    corners = np.kron([[1, 1], [-0.5, 0.5]], np.eye(2))
    assert_offloads(g.model(g.op("MatMul", centres, corners)), g.frames(), NO_FLOOR, min_db=90)


@pytest.mark.parametrize("border", [-1e4, -np.inf])
def test_a_border_that_never_wins(border):
    g = GraphBuilder()
    padded = g.op("Pad", g.conv(g.input([1, 8, 8, 8]), 8, 8), [0, 0, 1, 1] * 2, border)
    assert_offloads(g.model(network(g, g.op("MaxPool", padded, kernel_shape=[3, 3]))), g.frames(), NO_FLOOR, min_db=30)


@pytest.mark.parametrize(("hole", "test"), [(np.nan, "IsNaN"), (np.inf, "IsInf")])
def test_holes_that_the_model_fills(capfd, hole, test):
    g = GraphBuilder()
    depth = g.input([1, 8, 8, 8])
    model = g.model(network(g, g.op("Where", g.op(test, depth), 0.0, depth)))
    frames = [{depth: np.where(frame[depth] > 0.8, np.float32(hole), frame[depth])} for frame in g.frames()]
    assert_offloads(model, frames, NO_FLOOR, on_cpu={"IsInf", "Where"} if test == "IsInf" else (), min_db=30)
    assert "warning" not in capfd.readouterr().err


@pytest.mark.parametrize("bits", [8, 16])
def test_a_power_spectrum_before_a_logarithm(bits):
    g = GraphBuilder()
    amplitudes = g.op("Mul", g.input([1, 40, 32]), np.logspace(0, -4, 32))
    bands = g.op("MatMul", g.op("Mul", amplitudes, amplitudes), np.kron(np.eye(8), np.ones((4, 1))))
    model = g.model(g.op("MatMul", g.op("Log", g.op("Add", bands, 1e-12)), g.weights(8, 8)))
    assert_offloads(model, g.frames(), NO_FLOOR | {"tensor_bits": bits}, more_feeds=g.frames(2), min_db=35)


def test_a_sum_that_grows_with_the_image(capfd):
    g = GraphBuilder()
    features = g.op("Relu", g.conv(g.input([1, 3, 8, 8], declared=[1, 3, "h", "w"]), 3, 8))
    model = g.model(g.conv(g.op("ReduceSum", features, [2, 3]), 8, 8, 1))
    assert_offloads(model, g.frames(), NO_FLOOR, more_feeds=[g.feeds(x0=[1, 3, 64, 80])], min_db=30)
    assert "grows with the size of the input" in capfd.readouterr().err


def test_a_convolutional_network_of_open_size_draws_no_doubt(capfd):
    g = GraphBuilder()
    model = g.model(network(g, g.input([1, 8, 8, 8], declared=["n", 8, "h", "w"])))
    assert_offloads(model, g.frames(), more_feeds=[g.feeds(x0=[2, 8, 20, 30])])
    assert "warning" not in capfd.readouterr().err


def photos(rng, count, shape=(1, 3, 32, 32)):
    images = gaussian_filter(rng.normal(size=(count, *shape)), 3, axes=(-2, -1))
    return [{"x0": np.clip(0.5 + image / image.std() / 4, 0, 1).astype("f")} for image in images]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_scenes_follow_the_normalisation_and_layout_of_the_photos(order):
    means = np.reshape([1.0, 2, 3], (3, 1, 1)).astype("f")
    feeds = [{"x0": (4 * feed["x0"] - means).transpose(order)} for feed in photos(np.random.default_rng(0), 4)]
    scenes = dict(zip(SCENES, hard_scenes(feeds, ["x0"]), strict=True))
    light = {name: (scene["x0"].transpose(np.argsort(order)) + means) / 4 for name, scene in scenes.items()}
    np.testing.assert_allclose(light["covered lens"], 0, atol=1e-6)
    assert 0.03 < light["night"].max() < 0.05 and np.ptp(light["fog"]) < 0.15 and light["glare"].mean() > 0.9


def test_no_scenes_are_made_of_what_is_no_photo():
    assert list(hard_scenes([{"x0": np.random.default_rng(0).random((1, 3, 32, 32), "f")}], ["x0"])) == []


def woken_by_darkness(g, gain):
    """Half of its features have a brightness of their own, which the dark raises by that gain."""
    darkness = g.op("Relu", g.op("Sub", 0.3, g.op("GlobalAveragePool", x := g.input([1, 3, 32, 32]))))
    woken = g.op("Conv", darkness, np.r_[np.full(4, gain), np.zeros(4)].reshape(8, 1, 1, 1) * np.ones((3, 1, 1)))
    features = g.op("Conv", x, np.abs(g.weights(8, 3, 1, 1)) * np.r_[[0.01] * 4, [1] * 4].reshape(8, 1, 1, 1))
    return g.model(network(g, g.op("Add", features, woken)))


def test_a_feature_that_only_the_dark_wakes():
    g = GraphBuilder()
    model, frames = woken_by_darkness(g, 1.0), photos(g.rng, 6)
    assert_offloads(model, frames, NO_FLOOR, more_feeds=[{"x0": frames[0]["x0"] * 0}], min_db=25)


def test_a_network_that_blows_up_in_the_dark_stays_fine_by_day_and_is_loud_by_night(capfd):
    g = GraphBuilder()
    model, frames = woken_by_darkness(g, 300.0), photos(g.rng, 6)
    assert_offloads(model, frames, NO_FLOOR, min_db=30)
    assert "clipped" not in capfd.readouterr().err
    assert_offloads(model, frames, NO_FLOOR, more_feeds=[{"x0": frames[0]["x0"] * 0}], min_db=-10)
    assert "values are clipped" in capfd.readouterr().err


def test_the_programs_numpy_settings_do_not_reach_the_compiler(tmp_path):
    g = GraphBuilder()
    model = g.model(g.op("Div", network(g, g.input([1, 8, 8, 8])), 0.0), g.op("Mul", network(g, "x0"), 1e30))
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        compile_model(model, tmp_path, frames := g.frames())
    assert (
        np.isinf(run_on_cpu(model, frames[0])[0]).all()
        and np.isinf(open_session(model, tmp_path).run(None, frames[0])[0]).all()
    )

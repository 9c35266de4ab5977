"""The layer that prepares a camera's frames, against the oracle, bit for bit."""

import numpy as np
import pytest
from oracle import images
from oracle.function import finish
from support.engine import assert_same_bits, run_everywhere
from support.float_layers import F32, I16, U8, random_format

from tidl_ep import _engine
from tidl_ep._compiler.graph.ir import RESULT, Graph, Layer, Tensor, step
from tidl_ep._compiler.lower.builder import Builder
from tidl_ep._compiler.lower.ops._layers import slice_axes

PLANES = [[(30, 70, 3)], [(9, 8, 1)], [(12, 22, 1), (6, 11, 2)], [(7, 19, 4)], [(1, 1, 2)], [(90, 40, 1), (45, 20, 2)]]


def picture(rng, planes, **changes):
    inputs = [Tensor(f"x{i}", (2, *shape), U8) for i, shape in enumerate(planes)]
    count, channels = rng.integers(1, 5), sum(shape[-1] for shape in planes)
    attributes = {
        "size": [planes[0][0] if planes[0][0] == 7 else int(rng.integers(7, 60)), int(rng.integers(7, 60))],
        "mode": "linear",
        "coordinates": ["half_pixel", "asymmetric"][rng.integers(2)],
        "matrix": rng.normal(0, 0.01, (count, channels)).astype(F32),
        "bias": rng.normal(size=count).astype(F32),
        "bounds": np.float32([-1.5, 2]),
        "pads": rng.integers(-3, 6, 4).tolist(),
        "fill": 0.75,
    }
    layer = Layer("picture", "layer", inputs, [Tensor("y", (None,) * 3 + (int(count),))], attributes | changes)
    return layer, [rng.integers(0, 256, tensor.shape, U8) for tensor in inputs]


@pytest.mark.parametrize("dtype", [F32, U8, I16], ids=str)
def test_pictures(dtype):
    for seed in range(24):
        rng = np.random.default_rng(seed)
        layer, frames = picture(rng, PLANES[seed % 6])
        layer.function = step("mul", step("sub", RESULT, 0.25), 1.5) if seed % 4 == 0 else None
        layer.outputs[0].quantization = random_format(rng, dtype, layer.outputs[0].channels)
        (actual,) = run_everywhere(Graph(layer.inputs, layer.outputs, [layer]), frames)
        assert_same_bits(actual, finish(layer, images.picture(layer, *frames), {}), f"for seed {seed}")


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 0, 2]])
def test_a_matrix_that_only_copies(order):
    copies = {"matrix": np.eye(3, dtype=F32)[order], "bias": np.zeros(3, F32), "bounds": np.float32([9, 200])}
    layer, frames = picture(np.random.default_rng(0), PLANES[0], **copies)
    layer.outputs[0].shape = (None, None, None, 3)
    assert_same_bits(
        run_everywhere(Graph(layer.inputs, layer.outputs, [layer]), frames)[0], images.picture(layer, *frames)
    )


def test_some_channels_of_a_wider_frame():
    rng, builder = np.random.default_rng(0), Builder()
    layer, _ = picture(rng, PLANES[0])
    wide, frame = Tensor("wide", (2, 30, 70, 4), U8), rng.integers(0, 256, (2, 30, 70, 4), U8)
    layer.inputs = [slice_axes(builder, wide, [-1], [1], [4])]
    (actual,) = run_everywhere(Graph([wide], layer.outputs, [*builder.graph.layers, layer]), [frame])
    assert_same_bits(actual, images.picture(layer, frame[..., 1:]))


@pytest.mark.parametrize(
    ("planes", "changes"),
    [
        (PLANES[0], {"size": [4, 4], "pads": [-2, 0, -2, 0]}),
        (PLANES[0], {"matrix": np.ones(8, F32), "bias": np.ones(2, F32)}),
        (PLANES[0], {"bias": np.ones(0, F32)}),
        (PLANES[0], {"bounds": np.float32([1, np.nan])}),
        (PLANES[0], {"mode": "cubic"}),
        ([(4, 4, 2), (4, 4, 2)], {}),
        ([(4, 4, 5)], {}),
    ],
)
def test_nonsense_is_refused(planes, changes):
    layer, frames = picture(np.random.default_rng(0), planes, **changes)
    with pytest.raises(_engine.Error):
        run_everywhere(Graph(layer.inputs, layer.outputs, [layer]), frames)

import numpy as np
import pytest
from support.lowering import assert_lowers, assert_refused, kinds
from support.onnx_graphs import GraphBuilder

from tidl_ep._compiler.lower.ops.resizing import COORDINATES, CROP, NEAREST_MODES

METHODS = [
    *({"mode": "nearest", "nearest_mode": rounding} for rounding in NEAREST_MODES),
    {"mode": "linear"},
    {"mode": "linear", "antialias": 1},
    {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    {"mode": "cubic"},
    {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    {"mode": "cubic", "antialias": 1},
]


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("coordinates", [name for name in COORDINATES if name != CROP])
def test_every_mode_in_both_layouts(method, coordinates):
    g = GraphBuilder(19)
    x = g.input([2, 3, 10, 7])
    attributes = method | {"coordinate_transformation_mode": coordinates}
    outputs = []
    for source in (x, g.conv(x, 3, 2)):
        for scales in ([2, 2], [0.75, 1.7], [1, 0.45], [1.05, 3], [1.05, 1.1]):
            outputs.append(g.op("Resize", source, None, [1.0, 1.0, *scales], **attributes))
        for sizes in ([1, 21], [25, 3], [6, 14]):
            outputs.append(g.op("Resize", source, None, None, sizes, axes=[2, 3], **attributes))
    assert_lowers(g.model(*outputs), g.feeds())


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op_type", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_old_opsets(op_type, opset, mode):
    g = GraphBuilder(opset)
    x = g.input([1, 2, 7, 6])
    scales = [[2.0, 2.0], [1.4, 2.5], *[[0.6, 1.5]] * (op_type == "Resize")]
    assert_lowers(g.model(*(g.op(op_type, x, [1, 1, *pair], mode=mode) for pair in scales)), g.feeds())


@pytest.mark.parametrize(
    ("mode", "shape", "scales"),
    [
        ("nearest", [5], [2.2]),
        ("nearest", [2, 3, 4, 5], [2, 1.5, 0.5, 2]),
        ("linear", [4, 5], [1.5, 2]),
        ("linear", [2, 3, 6], [1, 1, 2.5]),
        ("linear", [1, 4, 5, 3], [1, 2, 2, 1]),
        ("linear", [1, 2, 3, 4, 5], [1, 1, 2, 1.5, 0.7]),
        ("linear", [0, 2, 3, 4], [1, 1, 2, 2]),
    ],
)
def test_any_rank_and_axes(mode, shape, scales):
    g = GraphBuilder()
    assert_lowers(g.model(g.op("Resize", g.input(shape), None, np.float32(scales), mode=mode)), g.feeds())


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_ratio_policies(policy):
    g = GraphBuilder(18)
    y = g.op("Resize", g.input([1, 2, 5, 8]), None, None, [9, 9], axes=[3, 2], keep_aspect_ratio_policy=policy)
    assert_lowers(g.model(y), g.feeds())


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crop_with_extrapolation(mode):
    g = GraphBuilder()
    attributes = {"mode": mode, "coordinate_transformation_mode": CROP, "extrapolation_value": 7.0}
    x, region = g.conv(g.input([1, 2, 6, 7]), 2, 3), [0, 0, 0.2, -0.3, 1, 1, 1.4, 0.8]
    assert_lowers(g.model(g.op("Resize", x, region, None, [1, 3, 9, 5], **attributes)), g.feeds())
    assert_refused(g.model(g.op("Resize", x, region, None, [1, 3, 6, 5], **attributes)), "Resize", "crops")


def test_sizes_from_the_shape_of_another_tensor():
    g = GraphBuilder()
    x = g.conv(g.input([1, 3, 8, 8], declared=[None, 3, None, None]), 3, 4)
    y = g.op("Resize", g.conv(x, 4, 4, strides=[2, 2]), None, None, g.op("Shape", x), mode="linear")
    graph = assert_lowers(g.model(g.conv(g.op("Add", y, x), 4, 4)), g.feeds(), g.feeds(x0=[2, 3, 11, 5]))
    assert kinds(graph).count("transpose") == 2


def test_a_size_that_depends_on_the_precision_of_the_product():
    g = GraphBuilder()
    assert_lowers(g.model(g.op("Resize", g.input([10], declared=[None]), None, [0.7])), g.feeds())
    g = GraphBuilder()
    assert_lowers(g.model(g.op("Resize", g.input([10]), None, [0.7])), g.feeds())


def test_scales_from_data_are_refused():
    g = GraphBuilder()
    assert_refused(g.model(g.op("Resize", g.input([1, 1, 2, 2]), None, g.input([4], 1, 2))), "Resize", "depends on")

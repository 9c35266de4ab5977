import itertools

import pytest
from support.lowering import assert_lowers, assert_refused
from support.onnx_graphs import GraphBuilder
from support.sessions import assert_offloads


@pytest.mark.parametrize(
    ("opset", "mode"), [(16, "bilinear"), (16, "bicubic"), (20, "nearest"), (20, "linear"), (22, "cubic")]
)
def test_grid_sample(opset, mode):
    g = GraphBuilder(opset)
    x, grid = g.input([2, 3, 5, 7], declared=[None, 3, None, None]), g.input([2, 9, 8, 2], -3.5, 3.5)
    forms = itertools.product(("zeros", "border", "reflection"), (0, 1))
    outputs = [g.op("GridSample", x, grid, mode=mode, padding_mode=pad, align_corners=align) for pad, align in forms]
    graph = assert_lowers(g.model(*outputs), g.feeds(), g.feeds(x0=[2, 3, 2, 4]))
    assert all(layer.inputs[1].exact for layer in graph.layers if layer.kind == "grid_sample")


def test_nearest_samples_at_computed_positions_are_refused():
    g = GraphBuilder()
    grid = g.op("Transpose", g.conv(g.input([1, 2, 4, 4]), 2, 2), perm=[0, 2, 3, 1])
    assert_refused(g.model(g.op("GridSample", "x0", grid, mode="nearest")), "GridSample", "jumps")


@pytest.mark.parametrize("sizes", [(5, 7), (1, 4), (3, 1), (2, 3, 4)])
def test_affine_grid(sizes):
    g = GraphBuilder(20)
    theta = g.input([2, len(sizes), len(sizes) + 1])
    outputs = [g.op("AffineGrid", theta, [2, 3, *sizes], align_corners=align) for align in (0, 1)]
    assert_lowers(g.model(*outputs), g.feeds())


@pytest.mark.parametrize("align", [0, 1])
def test_a_spatial_transformer_is_one_subgraph_at_any_size(align):
    g = GraphBuilder(20)
    x = g.input([1, 3, 12, 10], declared=[None, 3, None, None])
    features = g.op("Flatten", g.op("GlobalAveragePool", g.op("Relu", g.conv(x, 3, 8))))
    theta = g.op("Reshape", g.op("Gemm", features, g.weights(6, 8) / 10, [1.0, 0, 0, 0, 1, 0], transB=1), [-1, 2, 3])
    grid = g.op("AffineGrid", theta, g.op("Shape", x), align_corners=align)
    model = g.model(g.conv(g.op("GridSample", x, grid, align_corners=align), 3, 4))
    assert_lowers(model, g.feeds(), g.feeds(x0=[2, 3, 1, 5]))
    assert_offloads(model, g.frames(), more_feeds=[g.feeds(x0=[2, 3, 9, 14])])


def test_an_affine_grid_whose_size_is_data_is_refused():
    g = GraphBuilder(20)
    grid = g.op("AffineGrid", g.input([1, 2, 3]), g.input([4], dtype="int64"))
    assert_refused(g.model(grid), "AffineGrid", "depends on data")


@pytest.mark.parametrize(("groups", "offset_groups", "masked"), [(1, 1, False), (2, 3, True), (6, 2, True)])
def test_deformable_convolution(groups, offset_groups, masked):
    g = GraphBuilder(22)
    x, offsets = g.input([2, 6, 8, 7]), g.input([2, offset_groups * 12, 4, 6], -3, 3)
    rest = [g.rng.normal(size=12), g.input([2, offset_groups * 6, 4, 6])] if masked else []
    geometry = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    weights = g.weights(12, 6 // groups, 3, 2)
    y = g.op("DeformConv", x, weights, offsets, *rest, group=groups, offset_group=offset_groups, **geometry)
    assert_lowers(g.model(y), g.feeds())

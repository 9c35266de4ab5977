import numpy as np
import pytest
from onnx import TensorProto
from support.lowering import assert_lowers, assert_refused, kinds
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import compile_model, run_with_placement

from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.schema import Trait

f32 = np.float32


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("settings", [(), ([7],), ([2**63 - 1], [0.5]), ([4], None, [0.5]), (99, 0.25, 0.25)])
def test_ties_are_ordered_as_in_onnx_runtime(centred, settings):
    g = GraphBuilder()
    boxes, scores = g.input([2, 200, 4], -1, 12), g.input([2, 200, 3], 0, 4)
    sources = g.op("Transpose", scores, perm=[0, 2, 1]), g.input([2, 3, 200], 0, 4)
    model = g.model(*(g.op("NonMaxSuppression", boxes, s, *settings, center_point_box=centred) for s in sources))
    graph = assert_lowers(model, *({name: np.rint(x) / 4 for name, x in g.feeds().items()} for _ in range(3)))
    assert kinds(graph) == ["suppression"] * 2


def test_the_scores_are_never_transposed():
    g = GraphBuilder()
    scores = g.op("Transpose", g.input([2, 40, 3]), perm=[0, 2, 1])
    kept = g.op("NonMaxSuppression", g.input([2, 40, 4]), scores, [5], [0.5], [0.5])
    assert "transpose" not in kinds(assert_lowers(g.model(g.op("GatherND", scores, kept)), *g.frames(2)))


def test_settings_that_are_inputs():
    g = GraphBuilder()
    inputs = g.input([1, 50, 4]), g.input([1, 2, 50]), g.input([1], 0, 30, np.int64), g.input([], 0, 1), g.input([1])
    assert_lowers(g.model(g.op("NonMaxSuppression", *inputs)), *g.frames(8))


def test_non_zero_and_compress():
    g = GraphBuilder()
    x = g.input([2, 3, 4, 5])
    pooled = g.op("MaxPool", x, kernel_shape=[1, 1])
    masks = [g.op("Greater", g.input([length]), 0.0) for length in (2, 3, 9)]
    outputs = [
        g.op("NonZero", g.op("Relu", pooled)),
        g.op("NonZero", g.op("Less", pooled, -0.9)),
        g.op("Compress", x, masks[2]),
    ]
    outputs += [g.op("Compress", pooled, mask, axis=axis) for mask in masks for axis in (1, -1)]
    assert_lowers(g.model(*outputs), *g.frames(6))


def test_non_zero_as_old_exports_write_a_range():
    g = GraphBuilder()
    x = g.input([5], declared=[None])
    places = g.op("NonZero", g.op("Expand", [1], g.op("Shape", x)))
    count = g.op("ReduceMax", places, axes=[1], keepdims=0)
    assert_lowers(g.model(places, g.op("Slice", x, [0], count)), g.feeds(), g.feeds(x0=[9]))


def column(g, rows, start, end):
    return g.op("Slice", rows, [start], [end], [1])


def filtering_tail(g, rows, threshold):
    """As TI's YOLO exports: a comparison picks candidates, and the classes are moved apart for one suppression."""
    best = g.op("ReduceMax", column(g, rows, 4, 7), axes=[1], keepdims=0)
    rows = g.op("GatherND", rows, g.op("Transpose", g.op("NonZero", g.op("Greater", best, threshold))))
    centres, halves = column(g, rows, 0, 2), g.op("Mul", column(g, rows, 2, 4), 0.3)
    boxes = g.op("Concat", g.op("Sub", centres, halves), g.op("Add", centres, halves), axis=1)
    scores = g.op("ReduceMax", column(g, rows, 4, 7), axes=[1])
    labels = g.op("Cast", g.op("ArgMax", column(g, rows, 4, 7), axis=1), to=TensorProto.FLOAT)
    apart = g.op("Unsqueeze", g.op("Add", boxes, g.op("Mul", labels, 8.0)), [0])
    kept = g.op("NonMaxSuppression", apart, g.op("Unsqueeze", g.op("Transpose", scores), [0]), [100], [0.45])
    return [g.op("Gather", g.op("Concat", boxes, scores, labels, axis=1), g.op("Gather", kept, 2, axis=1))]


def ranking_tail(g, rows, threshold):
    """As MMDeploy's: flat indices, a row of padding, and the best few of all classes."""
    boxes = g.op("Unsqueeze", column(g, rows, 0, 4), [0])
    scores = g.op("Transpose", g.op("Unsqueeze", column(g, rows, 4, 7), [0]), perm=[0, 2, 1])
    kept = g.op("NonMaxSuppression", boxes, scores, [20], [0.5], threshold, center_point_box=1)
    images, labels, places = (g.op("Gather", kept, index, axis=1) for index in range(3))
    found = g.op("Gather", g.op("Reshape", scores, [-1]), g.op("Add", g.op("Mul", labels, 64), places))
    found = g.op("Concat", g.op("Where", g.op("Equal", images, 0), found, 0.0), [0.0], axis=0)
    best, order = g.op("TopK", found, g.op("Min", g.op("Shape", found), [10]), outputs=2)
    padded = g.op("Pad", g.op("Gather", boxes, places, axis=1), [0, 0, 0, 0, 1, 0])
    return g.op("Gather", padded, order, axis=1), best, g.op("Gather", g.op("Concat", labels, [-1], axis=0), order)


def detector(tail, gain=1.0):
    g = GraphBuilder()
    image, threshold = g.input([1, 4, 8, 8]), g.input([1], 0.5, 0.9)
    head = g.op("Sigmoid", g.op("Mul", g.conv(g.op("Relu", g.conv(image, 4, 16)), 16, 7), 2 * gain))
    return g, g.model(*tail(g, g.op("Transpose", g.op("Reshape", head, [7, 64])), threshold))


@pytest.mark.parametrize("tail", [filtering_tail, ranking_tail])
def test_a_whole_tail_is_one_subgraph_for_any_number_of_rows(tail, tmp_path):
    g, model = detector(tail)
    feeds = [g.feeds() | {"x1": f32([threshold])} for threshold in (0.8, 2, 0, 0.6, 2, 0.8)]
    assert_lowers(model, *feeds)
    compile_model(model, tmp_path, g.frames(), {"tensor_bits": 16})
    outcome = run_with_placement(model, tmp_path, feeds, {"on_out_of_range": "ignore"})
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    for feed, results in zip(feeds, outcome.results, strict=True):
        for actual, expected in zip(results, run_on_cpu(model, feed), strict=True):
            np.testing.assert_allclose(np.sort(actual, None), np.sort(expected, None), atol=2e-3, strict=True)


def test_ties_that_the_last_bits_decide_are_no_fault_of_the_compiler(tmp_path):
    g, model = detector(ranking_tail, gain=30.0)  # scores that round to 1, or nearly
    compile_model(model, tmp_path, g.frames(), {"target_db": 0})
    assert not run_with_placement(model, tmp_path, g.frames(1)).on_cpu


def test_selections_that_do_not_wait_for_each_other_share_a_stage():
    g = GraphBuilder()
    sources = [g.input([9]) for _ in range(3)]
    parts = [g.op("Compress", x, g.op("Greater", x, 0.0)) for x in sources]
    graph = assert_lowers(g.model(g.op("Concat", *parts, axis=0), g.op("Neg", sources[0])), *g.frames())
    last = max(index for index, layer in enumerate(graph.layers) if layer.has(Trait.FINDS_ROWS))
    assert "gather" not in kinds(graph)[:last]
    assert len(Executable(graph).profile(list(g.feeds().values()), repeats=1)) == len(graph.layers)


def test_indices_that_reach_a_convolution_as_floats_stay_on_the_cpu():
    g = GraphBuilder()
    places = g.op("Cast", g.op("NonZero", g.input([4, 4])), to=TensorProto.FLOAT)
    assert_refused(g.model(g.op("MatMul", g.op("Transpose", places), g.weights(2, 8))), "Cast", "quantized")

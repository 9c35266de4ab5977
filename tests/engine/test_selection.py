import numpy as np
import pytest
from oracle import selection as oracle
from support.engine import assert_same_bits, run_everywhere

from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.ir import INDEX, Graph, Layer, Tensor, constant
from tidl_ep._engine import Error

f32 = np.float32


def suppression(most, limit, threshold, centred=0, classes_last=0):
    inputs, rows = [Tensor(name, (None,) * 3) for name in ("boxes", "scores")], Tensor("rows", (None, 3), INDEX)
    settings = [constant(np.int64(most)), *(constant(f32(x)) for x in (limit, threshold) if x is not None)]
    layer = Layer("suppression", "nms", inputs + settings, [rows], {"centred": centred, "classes_last": classes_last})
    return Graph(inputs, [rows], [layer])


@pytest.mark.parametrize("classes_last", [0, 1])
@pytest.mark.parametrize(
    ("shape", "most", "limit", "threshold", "centred"),
    [
        ((2, 3, 70), 2**62, 0.4, None, 0),
        ((2, 3, 70), 5, 0.0, 0.5, 1),
        ((1, 1, 900), 40, 0.3, 0.0, 0),  # several batches of the ranking, and several blocks of kept boxes
        ((1, 47, 3001), 9, 0.5, 0.997, 0),  # several chunks
        ((1, 2, 33), -1, 0.5, 0.1, 0),
        ((1, 2, 33), 50, 1.0, 2.0, 0),
        ((1, 2, 0), 5, 0.5, 0.1, 0),
    ],
)
def test_suppression(shape, most, limit, threshold, centred, classes_last):
    rng = np.random.default_rng(0)
    boxes = rng.integers(-2, 30, (shape[0], shape[2], 4)).astype(f32)
    scores = (rng.integers(-20, 501, shape) / 500).astype(f32)
    for array in (boxes, scores):
        array.flat[rng.integers(array.size, size=8) if array.size else []] = [np.nan, np.inf, -np.inf, -0.0]
    given = scores.transpose(0, 2, 1) if classes_last else scores
    (rows,) = run_everywhere(suppression(most, limit, threshold, centred, classes_last), [boxes, given])
    with np.errstate(all="ignore"):
        expected = oracle.suppression(boxes, scores, most, f32(limit), threshold and f32(threshold), centred)
    assert_same_bits(rows, expected)


def test_bad_settings_and_shapes_are_refused():
    boxes, scores = np.zeros((1, 3, 4), f32), np.zeros((1, 2, 3), f32)
    with pytest.raises(Error, match=r"iou_threshold is 1\.5"):
        Executable(suppression(5, 1.5, None)).run([boxes, scores])
    with pytest.raises(Error, match="do not go with"):
        Executable(suppression(5, 0.5, None)).run([boxes, scores[..., :2]])


def nonzero(dtype, rank):
    x, rows = Tensor("x", (None,) * rank, np.dtype(dtype)), Tensor("rows", (None, rank), INDEX)
    return Graph([x], [rows], [Layer("nonzero", "find", [x], [rows])])


@pytest.mark.parametrize("dtype", [f32, np.uint8, np.int64])
@pytest.mark.parametrize("shape", [(9,), (3, 1, 7), (2, 0)])
def test_nonzero(dtype, shape):
    x = np.random.default_rng(0).integers(2, size=shape).astype(dtype)
    assert_same_bits(run_everywhere(nonzero(dtype, len(shape)), [x])[0], np.argwhere(x))


def test_observers_and_shapes_show_only_the_rows_found():
    graph, seen = nonzero(f32, 1), {}
    executable, x = Executable(graph), f32([0, np.nan, -0.0, 3])
    executable.run([x], observe=seen.__setitem__)
    assert seen[graph.outputs[0]].tolist() == [[1], [3]]
    assert executable.shapes([x])[graph.outputs[0]] == (2, 1)


def test_more_counts_than_the_cache_has_plans():
    executable = Executable(nonzero(f32, 1))
    for count in [*range(300), *range(0, 300, 7)]:
        assert len(executable.run([f32(np.arange(300) < count)])[0]) == count


@pytest.mark.parametrize(
    ("coding", "scores", "changes"),
    [
        ("centre_size", "softmax", {"background": 2, "eta": 0.9, "iou_threshold": 0.7}),
        ("centre_size", "softmax", {"score_threshold": 0.0, "top_k": 9}),
        ("yolo_v3", "sigmoid", {"top_k_all_classes": 11}),
        ("yolo_v5", "sigmoid", {"rows": 7, "unit": f32([40, 24])}),
        ("yolo_x", "sigmoid", {"score_threshold": 1.0}),
        ("distance_bins", "sigmoid", {"background": 0, "score_threshold": 0.5}),
    ],
)
def test_detect(coding, scores, changes):
    rng = np.random.default_rng(0)
    heads = [(rng.integers(-24, 12, (2, *grid, 70)) / 4).astype(f32) for grid in ((3, 5), (3, 5), (2, 1))]
    heads[0][..., :4] /= 4
    has_objectness = coding.startswith("yolo")
    channels = [[0, 1, 0, 3, 2, 1, 7, 1, 0, 69], [0, 5, 6, 7, 8, 0, 20, 3, 1, 0], [2, 0, 16, 32, 48, 2, 64, 1, 2, 69]]
    settings = {
        **{"coding": coding, "scores": scores, "classes": 5, "background": -1, "score_threshold": 0.2, "eta": 1.0},
        **{"iou_threshold": 0.3, "top_k": 99, "top_k_all_classes": 999, "rows": 90, "unit": f32([1, 1])},
        "channels": np.array([[*row[:8], row[8] if has_objectness else -1, row[9]] for row in channels]),
        "priors": f32([[30, 20, 8, 7, 0.5, 0.25, 0.1, 0.2, 0.3, 0.4]] * 3) * f32([[1], [1.1], [2]]),
    } | changes
    inputs, rows = [Tensor(f"head{i}", head.shape) for i, head in enumerate(heads)], Tensor("rows", (None,) * 3)
    (actual,) = run_everywhere(Graph(inputs, [rows], [Layer("detect", "tail", inputs, [rows], settings)]), heads)
    assert_same_bits(actual, [oracle.detect(image, settings) for image in zip(*heads, strict=True)])
    assert (actual[..., 4] > 0).any() == (settings["score_threshold"] < 1)

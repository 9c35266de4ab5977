"""With open sizes only a run can tell whether a node's inputs fit. The engine must refuse what ONNX Runtime does."""

import itertools
import tempfile

import numpy as np
import onnxruntime as ort
import pytest
from support.lowering import assert_close, assert_refused, kinds, lower_whole
from support.onnx_graphs import GraphBuilder, session_options
from support.sessions import Refusal, assert_offloads, compile_model, open_session

from tidl_ep import _engine
from tidl_ep._compiler.graph.engine import Executable

THREE, MATRIX = np.float32([1, 2, 3]), np.arange(6, dtype="f").reshape(2, 3) / 6

# ONNX Runtime broadcasts along their summed and batch axes, where the engine refuses.
STRICTER = {"Einsum", "GatherND"}


def ones(*shape):
    return np.ones(shape, "f")


def case(op_type, *inputs, opset=17, then=None, **attributes):
    """An input is a constant, or text with a character for each axis: a digit is its size, and a letter is open."""
    name = " ".join([op_type, str(opset), *(item for item in inputs if isinstance(item, str)), *attributes])
    return pytest.param(op_type, inputs, opset, then, attributes, id=name)


CASES = [
    case("Split", "2a", [2, 1], outputs=2, axis=1),
    case("Split", "a2", opset=11, split=[1, 0, 3], outputs=3),
    case("Split", "a2", outputs=2),
    case("Split", "a2", outputs=3),
    *(case("Split", "a2", opset=18, outputs=count, num_outputs=count) for count in (2, 3, 4, 5)),
    case("Split", "a2", [3], outputs=1),
    case("SpaceToDepth", "12ab", blocksize=2),
    case("SpaceToDepth", "12ab", blocksize=2, then=("Conv", ones(2, 8, 1, 1))),
    case("DepthToSpace", "1a22", blocksize=2),
    case("Concat", "ab", "cd", axis=0),
    case("Squeeze", "ab", [0]),
    case("Squeeze", "ab", [0], then=("Reshape", [-1])),
    case("Reshape", "ab", [2, -1]),
    case("Reshape", "ab", [0, 2, 2], then=("Flatten",)),
    case("Reshape", "ab", [2, 3]),
    case("Expand", "ab", [3, 1]),
    case("Gather", "ab", [2, -4]),
    case("Gather", "ab", [0, 1, 2]),
    case("GatherElements", "ab", [[0, 1, 2]]),
    case("GatherND", "ab", [[1], [0]], batch_dims=1),
    case("ScatterND", "ab", [[2]], "1c"),
    case("ScatterElements", "ab", [[0, 1]], "cd"),
    *(case("Pad", "2a", [0, 3, 0, -1], opset=19, mode=mode) for mode in ("constant", "edge", "reflect", "wrap")),
    case("Pad", "2a", [0, 2, 0, 1], mode="reflect"),
    case("Pad", "2a", [0, -2, 0, -1]),
    case("TopK", "2a", [3], outputs=2),
    case("Add", "ab", "cd"),
    case("Add", "ab", THREE),
    case("Sum", "a", "b", "c"),
    case("PRelu", "ab", THREE),
    case("PRelu", "2a", "b"),
    case("Clip", "ab", 0.1, 0.5),
    case("MatMul", "ab", "cd"),
    case("MatMul", "a2b", "c22"),
    case("MatMul", "ab", MATRIX),
    case("MatMul", MATRIX, "ab"),
    case("MatMul", "a", "b"),
    case("Gemm", "a2", MATRIX, ones(4, 3)),
    case("Gemm", "a2", MATRIX, "bc"),
    case("Gemm", "a2", "2b", THREE),
    case("Gemm", MATRIX, "3a", "bc"),
    case("Einsum", "ab", "cd", equation="ij,jk->ik"),
    case("Einsum", "2ab", "cd2", equation="ijk,jkl->il"),
    case("Einsum", "2ab", ones(2, 3, 2), equation="ijk,jkl->il"),
    case("Einsum", "a22", "b22", equation="bij,bjk->bik"),
    case("Conv", "1abc", ones(2, 2, 3, 3)),
    case("Conv", "12ab", ones(2, 2, 3, 3), strides=[2, 2], dilations=[1, 2]),
    case("Conv", "1a22", ones(3, 1, 1, 1), group=3),
    case("Conv", "12a", ones(2, 2, 4), pads=[1, 0]),
    case("Conv", "12a22", ones(2, 2, 3, 1, 1)),
    case("Conv", "12a22", ones(2, 2, 3, 1, 1), strides=[2, 1, 1]),
    case("Conv", "1222", ones(3, 2, 1, 1), "a"),
    case("ConvTranspose", "12ab", ones(2, 2, 3, 3), pads=[2, 2, 2, 3]),
    case("ConvTranspose", "12ab", ones(2, 2, 2, 2), pads=[2, 1, 2, 2], strides=[2, 2]),
    case("ConvTranspose", "1a22", ones(2, 2, 2, 2), strides=[2, 2]),
    case("DeformConv", "11ab", ones(2, 1, 2, 2), "c8d2", opset=19),
    *(case(op, "12ab", kernel_shape=[3, 4], strides=[1, 2]) for op in ("MaxPool", "AveragePool", "LpPool")),
    case("MaxPool", "12ab", kernel_shape=[3, 4], strides=[2, 2], ceil_mode=1),
    case("Resize", "12ab", None, np.float32([1, 1, 0.4, 0.9])),
    case("Resize", "ab22", None, None, [1, 2, 3, 3]),
    case("BatchNormalization", "2a2", *[THREE] * 4),
    case("BatchNormalization", "232", "a", "b", THREE, THREE),
    case("InstanceNormalization", "2a4", THREE, THREE),
    case("InstanceNormalization", "234", "a", "b"),
    case("GroupNormalization", "244", "a", "b", opset=21, num_groups=2),
    case("LayerNormalization", "2a", THREE, THREE),
    case("LayerNormalization", "2a", "b", "c"),
    case("LayerNormalization", "a3", MATRIX),
    case("RMSNormalization", "2a", THREE, opset=23),
    case("GridSample", "a233", "b22c"),
    case("AffineGrid", "abc", [2, 1, 3, 3], opset=20),
    case("Attention", "a2b4", "c234", "c2d4", opset=23),
    case("Attention", "12a4", "1234", "1234", ones(2, 3), opset=23),
    case("Attention", "1224", "1a34", "1234", opset=23),
    case("LSTM", "2ab", ones(1, 8, 3) / 9, ones(1, 8, 2) / 9, None, None, "1cd", hidden_size=2),
    case("GRU", "223", ones(1, 6, 3) / 9, ones(1, 6, 2) / 9, None, None, "a22", hidden_size=2),
]


def build(op_type, inputs, opset, then, attributes):
    g = GraphBuilder(opset)

    def declare(axes):
        declared = [int(axis) if axis.isdigit() else axis for axis in axes]
        return g.input([1] * len(axes), 0.1, 1, declared=declared)

    results = g.op(op_type, *(declare(item) if isinstance(item, str) else item for item in inputs), **attributes)
    results = [g.op(then[0], results, *then[1:])] if then else results
    return g, g.model(*np.atleast_1d(results).tolist())


@pytest.mark.parametrize(("op_type", "inputs", "opset", "then", "attributes"), CASES)
def test_sizes_that_do_not_fit_are_refused(op_type, inputs, opset, then, attributes):
    g, model = build(op_type, inputs, opset, then, attributes)
    try:
        reference = ort.InferenceSession(model.SerializeToString(), session_options(), ["CPUExecutionProvider"])
    except ort.capi.onnxruntime_pybind11_state.NotImplemented:
        pytest.skip("this ONNX Runtime lacks the operator")
    graph = lower_whole(model)
    executable, patterns = Executable(graph), [item for item in inputs if isinstance(item, str)]
    letters = sorted(set(filter(str.isalpha, "".join(patterns))))
    wrong, agreed = [], 0
    for sizes in itertools.product(range(1, 9 if len(letters) < 3 else 4), repeat=len(letters)):
        known = dict(zip(letters, sizes, strict=True))
        feed = g.feeds(**{f"x{i}": [int(known.get(a, a)) for a in axes] for i, axes in enumerate(patterns)})
        try:
            expected = reference.run(None, feed)
        except Exception:  # ONNX Runtime's errors have no common base
            expected = None
        try:
            results = executable.run([feed[tensor.name] for tensor in graph.inputs])
        except _engine.Error as error:
            if op_type not in STRICTER and expected is not None and all(array.size for array in expected):
                wrong.append(f"refused {known}: {error}")
            continue
        if expected is None:
            wrong.append(f"accepted {known}")
            continue
        actual = {tensor.name: result for tensor, result in zip(graph.outputs, results, strict=True)}
        for info, wanted in zip(model.graph.output, expected, strict=True):
            assert_close(actual[info.name], wanted, 1e-3, str(known))
        agreed += 1
    assert not wrong, wrong[:4]
    assert agreed


def guarded_network(op_type, declared=None):
    g = GraphBuilder(opset=13)
    gains = np.float32([100, 1, 1, 0.01]).reshape(4, 1, 1, 1)
    x = g.op("Conv", g.input([1, 3, 4, 4], declared=declared), g.weights(4, 3, 1, 1) * gains)
    if op_type == "Split":
        return g, g.model(
            *(
                g.op("Conv", part, g.weights(2, 4, 1, 1) / gains[:, 0])
                for part in g.op("Split", x, [3, 1], outputs=2, axis=2)
            )
        )
    return g, g.model(
        g.op("Conv", g.op("SpaceToDepth", x, blocksize=2), g.weights(2, 16, 1, 1) / np.tile(gains[:, 0], (4, 1, 1)))
    )


@pytest.mark.parametrize(
    ("op_type", "message"),
    [
        ("Split", "'Split_1'.*add up to the axis, 7, but give 4"),
        ("SpaceToDepth", "'SpaceToDepth_1'.*of 7 by 4 does not"),
    ],
)
def test_a_check_keeps_the_scales_of_channels_and_names_the_node(op_type, message):
    g, model = guarded_network(op_type, [1, 3, "height", "width"])
    frames = g.frames(8)
    assert_offloads(model, frames, more_feeds=[g.feeds(x0=[1, 3, 4, 6])])
    with tempfile.TemporaryDirectory() as folder, pytest.raises(Refusal, match=message):
        compile_model(model, folder, frames)
        open_session(model, folder).run(None, g.feeds(x0=[1, 3, 7, 4]))
    assert "require" not in kinds(lower_whole(guarded_network(op_type)[1]))


def test_a_static_size_that_does_not_fit_is_left_to_onnx_runtime():
    g = GraphBuilder(opset=13)
    assert_refused(g.model(*g.op("Split", g.input([7, 2]), outputs=2)), "Split", "length 7 does not divide into 2")

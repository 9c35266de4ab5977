"""Data movement and shape arithmetic against ONNX Runtime, whatever layout a value is held in."""

from itertools import permutations

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from support.lowering import assert_close, assert_lowers, assert_refused, kinds, lower_whole
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.quantizing import quantize

from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.lower.ops import _sizes
from tidl_ep._compiler.quantize import Settings

SHAPE = (2, 4, 6, 3)
LAYOUTS = [(0, 1, 2, 3), (0, 2, 3, 1), (3, 1, 0, 2)]


def held(g, shape, layout, dynamic=False, **options):
    """A value of that shape, which the engine holds with its axes in the order of `layout`."""
    stored = [shape[axis] for axis in layout]
    x = g.input(stored, declared=[f"d{axis}" for axis in layout] if dynamic else None, **options)
    return g.op("Transpose", x, perm=np.argsort(layout).tolist())


def size(g, x, axis):
    return g.op("Gather", g.op("Shape", x), [axis])


def indices(g, bound, *shape):
    return g.rng.integers(-bound, bound, shape)


CASES = {
    "reshape": lambda g, x: [g.op("Reshape", x, s) for s in ([0, 0, -1], [-1], [8, 3, 2, 0], [1, 2, 2, 2, 18, 1])],
    "flatten": lambda g, x: [g.op("Flatten", x, axis=axis) for axis in (0, 1, 2, -1, 4)],
    "squeeze": lambda g, x: [y := g.op("Unsqueeze", x, [-1, 1]), g.op("Squeeze", y, [1]), g.op("Squeeze", y, [-1, 1])],
    "concat": lambda g, x: [g.op("Concat", x, np.ones(SHAPE), x, axis=axis) for axis in (0, 1, -1)],
    "split": lambda g, x: [
        *g.op("Split", x, [1, 0, 3], axis=1, outputs=3),
        *g.op("Split", x, axis=-1, num_outputs=2, outputs=2),
        *g.op("Split", x, g.op("Concat", size(g, x, 0), size(g, x, 1), axis=0), axis=2, outputs=2),
    ],
    "slice": lambda g, x: [
        g.op("Slice", x, [1, 0], [2**63 - 1, -1]),
        g.op("Slice", x, [-1, 1], [-(2**63), 6], [1, -2], [-1, 2]),
        g.op("Slice", x, [-9], [-9], [3], [-1]),
        g.op("Slice", x, np.int32([3]), np.int32([1]), np.int32([2])),
        g.op("Slice", x, size(g, x, 0), size(g, x, 1), [2]),
    ],
    "pad": lambda g, x: [
        *(g.op("Pad", x, [0, 1, 2, 0, 1, 0, 3, 2], mode=mode) for mode in ("constant", "edge", "reflect", "wrap")),
        *(g.op("Pad", x, [-1, 2, 1, -2], None, [1, -2], mode=mode) for mode in ("constant", "edge", "reflect")),
        g.op("Pad", x, g.op("Concat", size(g, x, 0), [1], axis=0), -2.5, [1]),
    ],
    "expand": lambda g, x: [
        g.op("Expand", x, [3, 1, 1, 1, 1]),
        g.op("Expand", g.op("Slice", x, [0], [1], [1]), [5, 1, 3]),
        g.op("Expand", np.arange(3.0), g.op("Shape", x)),
    ],
    "tile": lambda g, x: [g.op("Tile", x, [1, 2, 1, 3]), g.op("Tile", x, g.op("Shape", x))],
    "gather": lambda g, x: [
        g.op("Gather", x, indices(g, SHAPE[axis], *shape).astype(np.int32), axis=axis)
        for axis in (0, 1, -1)
        for shape in ((), (5,), (2, 3), (0,))
    ],
    "gather_elements": lambda g, x: [g.op("GatherElements", x, indices(g, 4, 2, 5, 3, 2), axis=1)],
    "gather_nd": lambda g, x: [
        g.op("GatherND", x, indices(g, 2, 2, 3, depth), batch_dims=batch) for depth, batch in ((1, 0), (4, 0), (2, 1))
    ],
    "scatter": lambda g, x: [
        result
        for how in ("none", "add", "mul", "min", "max")
        for result in (
            g.op("ScatterElements", x, indices(g, 6, 2, 3, 9, 3), g.weights(2, 3, 9, 3), axis=2, reduction=how),
            g.op("ScatterND", x, [[1, -1], [0, 2], [1, 0 if how == "none" else 3]], g.weights(3, 6, 3), reduction=how),
        )
    ],
    "trilu": lambda g, x: [g.op("Trilu", x), g.op("Trilu", x, -1, upper=0), g.op("Trilu", x, 1)],
    "shape": lambda g, x: [
        g.op("Mul", g.op("Flatten", x, axis=4), g.op("Cast", sizes, to=TensorProto.FLOAT))
        for sizes in (g.op("Shape", x), g.op("Shape", x, start=-3, end=3), g.op("Size", x))
    ],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_operator_in_each_layout(name, dynamic):
    for layout in LAYOUTS:
        g = GraphBuilder(opset=19)
        x = held(g, SHAPE, layout, dynamic)
        assert_lowers(g.model(*CASES[name](g, x)), g.feeds(), tolerance=0)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_operator_in_fixed_point(name, dynamic):
    """Channels of unlike ranges get scales of their own, which must follow them wherever they are moved."""
    g = GraphBuilder(opset=19)
    gains = np.reshape([0.2, 1, 3, 0.5], (4, 1, 1, 1))
    x = g.op("Conv", g.input(SHAPE, declared=["n", 4, "h", "w"] if dynamic else None), gains * g.weights(4, 4, 1, 1))
    # Something must compute on each result, or the tail would stay in float.
    model = g.model(*(g.op("MatMul", g.op("Reshape", y, [-1, 1]), np.ones((1, 16))) for y in CASES[name](g, x)))
    frames = g.frames(3)
    graph = quantize(lower_whole(model), [list(frame.values()) for frame in frames], Settings(search_ranges=False))
    grows = dynamic and name == "shape"  # a product with an open size has no known range
    assert grows or any(tensor.quantization for layer in graph.layers[2:] for tensor in layer.outputs)
    actual = Executable(graph).run(list(frames[0].values()))
    for result, expected, info in zip(actual, run_on_cpu(model, frames[0]), model.graph.output, strict=True):
        assert_close(result, expected, 0.04, info.name)


def test_padding_of_an_input_ends_in_the_convolution():
    g = GraphBuilder()
    y = g.conv(g.op("Pad", g.input([1, 3, 8, 8]), [0, 0, 0, 1, 0, 0, 2, 1]), 3, 4)
    assert kinds(assert_lowers(g.model(y), g.feeds())) == ["transpose", "conv", "transpose"]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.int64])
def test_integers_move_unchanged(dtype):
    g = GraphBuilder()
    x = held(g, SHAPE, LAYOUTS[1], low=0, high=120, dtype=dtype)
    y = g.op("Pad", g.op("Concat", x, x, axis=1), [0, 1, 0, 0, 0, 0, 2, 0], dtype(9))
    assert_lowers(g.model(g.op("Flatten", g.op("Gather", y, [3, -1], axis=2))), g.feeds())


def test_attributes_of_old_opsets():
    g = GraphBuilder(opset=9)
    x = held(g, SHAPE, LAYOUTS[1])
    outputs = [
        g.op("Slice", x, starts=[1], ends=[-1], axes=[2]),
        g.op("Pad", x, pads=[0, 1, 0, 0, 0, 0, 2, 0], value=1.5),
        g.op("Squeeze", g.op("Unsqueeze", x, axes=[0, 3])),
        *g.op("Split", x, split=[1, 3], axis=1, outputs=2),
        *g.op("Split", x, axis=2, outputs=3),
        g.op("Scatter", x, np.ones((1, 1, 2, 2), np.int64), g.weights(1, 1, 2, 2), axis=1),
    ]
    assert_lowers(g.model(*outputs), g.feeds(), tolerance=0)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_and_back(mode):
    g = GraphBuilder()
    wide = g.op("DepthToSpace", g.input([2, 18, 4, 6], declared=["n", 18, "h", "w"]), blocksize=3, mode=mode)
    assert_lowers(g.model(wide, g.op("SpaceToDepth", wide, blocksize=2)), g.feeds(), tolerance=0)


def test_random_reshapes_of_every_layout():
    for seed, layout in enumerate(list(permutations(range(4))) * 4):
        g = GraphBuilder(seed=seed)
        factors = g.rng.choice([1, 2, 2, 3], 7)
        old, new = ([int(p.prod()) for p in np.split(factors, np.sort(g.rng.integers(0, 8, n)))] for n in (3, seed % 5))
        x = held(g, old, layout, dynamic=seed % 2)
        new[g.rng.integers(len(new))] = -1
        sizes = [size(g, x, old.index(n)) if n in old and g.rng.random() < 0.7 else [n] for n in new]
        assert_lowers(g.model(g.op("Reshape", x, g.op("Concat", *sizes, axis=0))), g.feeds(), tolerance=0)


def test_empty_tensors():
    g = GraphBuilder()
    x = g.input([0, 4, 3], declared=["n", 4, 3])
    outputs = [
        g.op("Reshape", x, [-1, 12]),
        g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1]), [0, 12]),
        g.op("Concat", x, np.ones((2, 4, 3)), axis=0),
        g.op("Pad", x, [1, 0, 0, 1, 0, 0]),
        g.op("Gather", x, [1], axis=1),
        g.op("Slice", x, [-1], [-9], [0], [-1]),
    ]
    assert_lowers(g.model(*outputs), g.feeds(), g.feeds(x0=[2, 4, 3]))


@pytest.mark.parametrize("dynamic", [False, True])
def test_merging_pixels_and_splitting_heads_move_nothing(dynamic):
    g = GraphBuilder()
    x = g.op("Transpose", g.input([2, 5, 3, 8], declared=["n", "h", "w", 8] if dynamic else None), perm=[0, 3, 1, 2])
    tokens = g.op("Transpose", g.op("Reshape", x, g.op("Concat", size(g, x, 0), [8, -1], axis=0)), perm=[0, 2, 1])
    heads = g.op("Reshape", tokens, g.op("Concat", size(g, tokens, 0), size(g, tokens, 1), [2, 4], axis=0))
    graph = assert_lowers(g.model(heads), g.feeds())
    assert all(list(layer.attributes["order"]) == [0, 1, 2, 3] for layer in graph.layers if layer.kind == "transpose")


@pytest.mark.parametrize("dynamic", [False, True])
def test_channel_shuffle_is_one_gather(dynamic):
    g = GraphBuilder()
    x = g.op("Transpose", g.input([2, 5, 7, 24], declared=["n", "h", "w", 24] if dynamic else None), perm=[0, 3, 1, 2])
    n, h, w = (size(g, x, axis) for axis in (0, 2, 3))
    parts = g.op("Transpose", g.op("Reshape", x, g.op("Concat", n, [2, 12], h, w, axis=0)), perm=[0, 2, 1, 3, 4])
    y = g.op("Reshape", parts, g.op("Concat", n, [-1], h, w, axis=0))
    assert kinds(assert_lowers(g.model(g.op("Transpose", y, perm=[0, 2, 3, 1])), g.feeds())) == ["gather"]


def test_each_size_in_a_chain_of_reshapes_is_followed_once(monkeypatch):
    followed, follow = [], _sizes._follow
    monkeypatch.setattr(_sizes, "_follow", lambda *arguments: followed.append(arguments[1]) or follow(*arguments))
    g = GraphBuilder()
    x = g.input(SHAPE, declared=list("nchw"))
    for _ in range(4):
        x = g.op("Reshape", x, g.op("Concat", *(size(g, x, axis) for axis in (0, 1, 3, 2)), axis=0))
    assert_lowers(g.model(x), g.feeds())
    assert len(followed) == len(set(map(id, followed))) > 0


def test_tensors_made_from_shapes():
    g = GraphBuilder()
    x = g.input([5, 3], declared=["n", "m"])
    n, m = (g.op("Gather", g.op("Shape", x), axis) for axis in (0, 1))
    real = g.op("Cast", n, to=TensorProto.FLOAT)
    outputs = [
        g.op("Range", 0, n, 2),
        g.op("Range", n, -4, g.op("Neg", m)),
        g.op("Range", n, 0, 1),
        g.op("Range", 0.5, real, 0.3),
        g.op("ConstantOfShape", g.op("Shape", x)),
        g.op("ConstantOfShape", g.op("Shape", x), value=numpy_helper.from_array(np.int32([7]))),
        g.op("Mod", g.op("Neg", n), m),
        g.op("Mod", g.op("Neg", n), m, fmod=1),
        g.op("ReduceProd", g.op("Shape", x)),
    ]
    truths = [
        g.op(name, *pair)
        for name in ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
        for pair in ((n, m), (real, [4.0, 5.0, np.nan]))
    ]
    truths += [g.op(name, truths[0], truths[3]) for name in ("And", "Or", "Xor")] + [g.op("Not", truths[0])]
    outputs += [g.op("Where", truth, n, -1) for truth in truths]
    assert_lowers(g.model(*outputs), g.feeds(), g.feeds(x0=[4, 4]), g.feeds(x0=[1, 6]), tolerance=0)


@pytest.mark.parametrize(
    ("op_type", "build", "reason"),
    [
        ("Reshape", lambda g, x: g.op("Reshape", x, g.input([2], dtype=np.int64)), "depends on data"),
        ("Squeeze", lambda g, x: g.op("Squeeze", x), "no axes"),
        ("Unsqueeze", lambda g, x: g.op("Unsqueeze", x, list(range(7))), "rank 9"),
        ("Slice", lambda g, x: g.op("Slice", x, [1], [2**63 - 1], [1], [-1]), "backwards"),
        ("Split", lambda g, x: g.op("Split", x, [1, 1], axis=1, outputs=2)[0], "add up"),
        ("Less", lambda g, x: g.op("Less", x, 0.5), "type bool"),
    ],
)
def test_refusals_give_a_reason(op_type, build, reason):
    g = GraphBuilder()
    assert_refused(g.model(build(g, g.input([2, 3], declared=["n", 3]))), op_type, reason)

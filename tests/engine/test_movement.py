"""The moving layers against NumPy, bit for bit."""

from itertools import permutations, product

import numpy as np
import pytest
from oracle import codec
from oracle import movement as oracle
from support.engine import assert_same_bits, run_everywhere

from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.ir import FLOAT, INDEX, Quantization, Tensor
from tidl_ep._compiler.lower.builder import Builder
from tidl_ep._compiler.lower.ops import _layers as layers

TYPES = [np.uint8, np.int16, np.float32, np.int64]
FORMATS = ["f32", "u8", "u8 by channel", "i16", "i16 by channel"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sample(rng, shape, dtype):
    if dtype == np.float32:
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def format_of(rng, name, channels):
    if name == "f32":
        return None
    count, wide = channels if "channel" in name else 1, "i16" in name
    scales = rng.uniform(0.01, 0.03, count).astype(FLOAT) / (200 if wide else 1)
    return Quantization(np.dtype(np.int16 if wide else np.uint8), scales, rng.integers(90, 160, count, np.int32))


def graph_of(build, arrays, formats=None, output_format=None):
    builder = Builder()
    for i, (array, stored) in enumerate(zip(arrays, formats or [None] * len(arrays), strict=True)):
        builder.graph.inputs.append(Tensor(f"x{i}", array.shape, FLOAT if stored else array.dtype, None, stored))
    result = build(builder, *builder.graph.inputs)
    if result in builder.graph.inputs:
        result = builder.layer("transpose", [result], result.shape, result.dtype, order=list(range(len(result.shape))))
    result.quantization = output_format
    builder.graph.outputs = [result]
    return builder.graph


def check(expected, build, *arrays, formats=None, output_format=None):
    graph = graph_of(build, arrays, formats, output_format)
    context = f"for {[(array.shape, array.dtype.name) for array in arrays]} {graph.layers[-1].attributes}"
    assert_same_bits(run_everywhere(graph, arrays)[0], expected, context)


def check_transpose(x, order):
    check(x.transpose(order), lambda b, t: b.transpose(t, order), x)


@pytest.mark.parametrize("dtype", TYPES)
def test_transpose_at_every_edge_of_its_kernels(rng, dtype):
    for shape in product([1, 2, 3, 4, 5, 8, 15, 16, 21, 133], [2, 3, 4, 7, 17, 300]):
        check_transpose(sample(rng, shape, dtype), (1, 0))
    check_transpose(sample(rng, (150, 1030), dtype), (1, 0))


@pytest.mark.parametrize("dtype", TYPES)
def test_transpose_in_every_order(rng, dtype):
    for shape, order in product([(3, 17, 5, 2), (2, 1, 19, 4), (3, 0, 2, 1)], permutations(range(4))):
        check_transpose(sample(rng, shape, dtype), order)
    check_transpose(sample(rng, (2, 3, 2, 2, 3, 2, 2, 3), dtype), (7, 5, 3, 1, 6, 4, 2, 0))
    check_transpose(sample(rng, (), dtype), ())


@pytest.mark.parametrize(("source", "target"), list(product(FORMATS, FORMATS))[1:])
def test_transpose_converts_as_the_codec_does(rng, source, target):
    cases = [((2, c, 23, 19), (0, 2, 3, 1)) for c in (1, 3, 40)] + [((1, 23, 19, c), (0, 3, 1, 2)) for c in (1, 2, 85)]
    for shape, order in [*cases, ((5, 3, 7), (1, 0, 2)), ((2, 5000), (0, 1)), ((9, 1, 1), (1, 0, 2))]:
        stored, wanted = format_of(rng, source, shape[-1]), format_of(rng, target, shape[order[-1]])
        x = codec.store(sample(rng, shape, np.float32), stored)
        if stored is None:
            x.flat[:3] = np.nan, np.inf, -np.inf

        def build(builder, tensor, order=order):
            return builder.layer("transpose", [tensor], [tensor.shape[axis] for axis in order], order=list(order))

        check(
            codec.store(codec.load(x, stored).transpose(order), wanted),
            build,
            x,
            formats=[stored],
            output_format=wanted,
        )


@pytest.mark.parametrize("dtype", TYPES)
def test_concat_of_rows_of_every_short_length(rng, dtype):
    parts = [sample(rng, (3, 37, width), dtype) for width in (*range(18), 31, 32, 33, 64, 65, 128, 129, 700)]
    check(np.concatenate(parts, -1), lambda b, *tensors: layers.concat(b, tensors, -1), *parts)


@pytest.mark.parametrize(("target", "axis"), list(product(FORMATS, range(3))))
def test_concat_converts_each_part(rng, target, axis):
    shapes = [np.insert([3, 41], axis, length) for length in (1, 5, 2, 50, 3)]
    formats = [format_of(rng, name, shape[-1]) for name, shape in zip(FORMATS, shapes, strict=True)]
    parts = [codec.store(sample(rng, shape, np.float32), f) for shape, f in zip(shapes, formats, strict=True)]
    values = np.concatenate(list(map(codec.load, parts, formats)), axis)
    wanted = format_of(rng, target, values.shape[-1])
    build = lambda b, *tensors: layers.concat(b, tensors, axis)  # noqa: E731
    check(codec.store(values, wanted), build, *parts, formats=formats, output_format=wanted)


def test_slices_with_any_steps(rng):
    for dtype in TYPES * 30:
        x = sample(rng, rng.integers(1, 12, rng.integers(1, 5)), dtype)
        starts, ends = ([int(rng.integers(-size, size + 3)) for size in x.shape] for _ in range(2))
        steps = rng.choice([1, 1, 2, 3, -1, -2, 2**62], x.ndim).tolist()
        ends = [end if rng.random() < 0.3 else layers.END * np.sign(s) for end, s in zip(ends, steps, strict=True)]
        bounds = starts, ends, steps
        check(x[*map(slice, *bounds)], lambda b, t, at=bounds: layers.slice_axes(b, t, range(len(t.shape)), *at), x)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads_that_cut_and_pads_longer_than_the_axis(rng, mode):
    for dtype in TYPES * 15:
        x = sample(rng, rng.integers(1, 7, rng.integers(1, 4)), dtype)
        fronts, backs = ([int(rng.integers(-((size - 1) // 2), 14)) for size in x.shape] for _ in range(2))
        expected = oracle.pad(x, fronts, backs, mode, 7)
        check(expected, lambda b, t, pads=fronts + backs: layers.pad(b, t, pads, mode, 7), x)


def test_each_channel_pads_with_its_own_code(rng):
    wanted = format_of(rng, "u8 by channel", 8)
    stored = Quantization(wanted.dtype, wanted.scales[1:6], wanted.zero_points[1:6])
    x = sample(rng, (4, 5), np.uint8)
    expected = oracle.pad(x, [2, 1], [1, 2], "constant", codec.store(np.full(8, 0.5), wanted))
    check(expected, lambda b, t: layers.pad(b, t, [2, 1, 1, 2], value=0.5), x, formats=[stored], output_format=wanted)


@pytest.mark.parametrize("dtype", TYPES)
def test_blocks_there_and_back(rng, dtype):
    for blocks, channels in product([(2, 2), (1, 3), (4, 4), (3, 1)], [1, 2, 3, 24]):
        deep = sample(rng, (2, 5, 37, channels * np.prod(blocks)), dtype)
        wide = oracle.depth_to_space(deep, blocks)
        check(wide, lambda b, t, blocks=blocks: layers.depth_to_space(b, t, blocks), deep)
        check(deep, lambda b, t, blocks=blocks: layers.space_to_depth(b, t, blocks), wide)


@pytest.mark.parametrize("dtype", TYPES)
def test_expand_and_tile(rng, dtype):
    for shape, target in [
        ((), (3, 5)),
        ((5, 1), (2, 1, 40)),
        ((1, 3), (70, 3)),
        ((2, 1, 2), (19, 1)),
        ((1, 2), (0, 1)),
    ]:
        x = sample(rng, shape, dtype)
        expected = np.broadcast_to(x, np.broadcast_shapes(shape, target))
        check(expected, lambda b, t, target=target: layers.expand(b, t, target), x)
    for counts in [(2, 1, 3), (1, 1, 20), (3, 2, 1), (1, 0, 2)]:
        x = sample(rng, (3, 4, 2), dtype)
        build = lambda b, t, n: b.layer("tile", [t, n], (None,) * 3, t.dtype)  # noqa: E731
        check(np.tile(x, counts), build, x, np.array(counts))


@pytest.mark.parametrize("dtype", TYPES)
def test_gather_with_constant_and_changing_indices(rng, dtype):
    for shape, axis, count in [
        ((37, 116), 1, 116),
        ((999, 3), 1, 3),
        ((18, 9, 3), 1, 7),
        ((9, 40), 0, 1),
        ((5,), 0, 0),
    ]:
        x, indices = sample(rng, shape, dtype), rng.integers(-shape[axis], shape[axis], count)
        expected = x.take(indices, axis)
        check(expected, lambda b, t, axis=axis, known=indices: layers.gather(b, t, known.tolist(), axis), x)
        check(expected, lambda b, t, given, axis=axis: layers.gather(b, t, given, axis), x, indices)


@pytest.mark.parametrize("dtype", TYPES)
def test_layers_read_and_write_channels_of_wider_tensors(rng, dtype):
    def build(b, x):
        x = b.transpose(x, (0, 2, 1, 3))
        deep, one = layers.slice_axes(b, x, [3], [1], [9]), layers.slice_axes(b, x, [3], [9], [10])
        padded = layers.pad(b, one, [0, 2, 2, 0, 0, 4, 4, 2], "reflect")
        turned = layers.pad(b, b.transpose(deep, (0, 3, 1, 2)), [0, 2, 3, 0, 0, 2, 3, 0])
        parts = [layers.depth_to_space(b, deep, (2, 2)), padded, turned]
        return b.transpose(layers.concat(b, parts, 3), (0, 3, 1, 2))

    x = sample(rng, (2, 6, 6, 11), dtype)
    deep, one = x.swapaxes(1, 2)[..., 1:9], x.swapaxes(1, 2)[..., 9:10]
    parts = [
        oracle.depth_to_space(deep, (2, 2)),
        oracle.pad(one, [0, 2, 2, 0], [0, 4, 4, 2], "reflect"),
        oracle.pad(deep.transpose(0, 3, 1, 2), [0, 2, 3, 0], [0, 2, 3, 0], "constant"),
    ]
    check(np.concatenate(parts, 3).transpose(0, 3, 1, 2), build, x)


@pytest.mark.parametrize("op", oracle.INTEGER_OPS)
def test_integer_arithmetic_at_the_limits(op):
    for dtype in (np.uint8, np.int8, np.int32, np.int64):
        limits = np.iinfo(dtype)
        values = np.array([limits.min, limits.max, -7, -2, -1, 0, 1, 2, 7]).astype(dtype)
        values = values[values != 0] if op in ("div", "mod", "fmod", "pow") else values
        count = 1 if op in ("neg", "abs", "sign", "not") else 3 if op == "select" else 2
        operands = [values.reshape(-1, *[1] * i) for i in range(count)]
        expected = oracle.integer(op, operands, INDEX if op in layers.COMPARISONS else dtype)
        check(expected, lambda b, *tensors: layers.integer_op(b, op, *tensors), *operands)


def test_casts_wrap_integers_and_saturate_floats(rng):
    for source, target in permutations([np.uint8, np.int8, np.int16, np.int32, np.int64, np.float32], 2):
        x = sample(rng, 9, source)
        if source == np.float32:
            x, limits = np.float32([np.nan, 2.9, -0.9, 1e30, -np.inf]), np.iinfo(target)
            expected = np.array([0, 2, 0, limits.max, limits.min], target)
        else:
            expected = x.astype(target)
        check(expected, lambda b, t, target=target: layers.cast(b, t, target), x)


@pytest.mark.parametrize(
    ("kind", "arguments", "attributes", "message"),
    [
        ("gather", [[3]], {"axis": 1}, "index 3 is out of range"),
        ("gather", [[-(2**63)]], {"axis": 0}, "out of range"),
        ("gather", [[0]], {"axis": 2}, "no axis 2"),
        ("gather_elements", [[[0, 2]]], {"axis": 0}, "index 2 is out of range"),
        ("gather_elements", [[[0] * 4]], {"axis": 0}, "do not fit"),
        ("gather_nd", [[[1, -4]]], {"batch_axes": 0}, "index -4 is out of range"),
        ("gather_nd", [[[0, 0, 0]]], {"batch_axes": 0}, "do not fit"),
        ("scatter_nd", [[[2, 0]], [5]], {"batch_axes": 0, "reduction": "none"}, "index 2 is out of range"),
        ("scatter_elements", [[[0]], [[5, 5]]], {"axis": 0, "reduction": "add"}, "its updates have the shape"),
        ("reshape", [[4, -1]], {}, "cannot become"),
        ("reshape", [[0, -1]], {}, "could be anything"),
        ("reshape", [[-1, -1]], {}, "negative size"),
        ("slice", [[0], [1], [0]], {"axes": [0]}, "steps is 0"),
        ("pad", [[-2, 0, -1, 0]], {"mode": "edge"}, "remove more"),
        ("pad", [[-2, 0, 1, 0]], {"mode": "wrap"}, "empty axis"),
        ("pad", [[2**63 - 1, 0, 1, 0]], {"mode": "edge"}, "too large"),
        ("expand", [[2, 2]], {}, "does not broadcast"),
        ("depth_to_space", [], {"blocks": [2**15 + 1, 1]}, "32768"),
        ("tile", [[2**30, 2**30]], {}, "past the limit"),
        ("concat", [[[1, 2]]], {"axis": 0}, "differ outside axis 0"),
        ("transpose", [], {"order": [0, 0]}, "not a permutation"),
        ("depth_to_space", [], {"blocks": [2, 2]}, "does not divide"),
        ("integer", [[0]], {"op": "div"}, "by zero"),
    ],
)
def test_bad_arguments_are_errors_that_name_the_node(kind, arguments, attributes, message):
    arrays = [np.ones((2, 3), INDEX), *map(np.array, arguments)]
    shape = (None,) * (1 if kind == "gather_nd" else 2)
    graph = graph_of(lambda b, *tensors: b.layer(kind, tensors, shape, INDEX, **attributes), arrays)
    graph.layers[0].name = "culprit"
    with pytest.raises(Exception, match=f"culprit.*{message}"):
        Executable(graph).run(arrays)

"""Plans: values known ahead, tensors inside one another, and the reuse of memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.engine import assert_same_bits, run_everywhere

from tidl_ep import _engine
from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.ir import FLOAT, INDEX, Layer, Quantization, Tensor, constant, step
from tidl_ep._compiler.lower.builder import Builder
from tidl_ep._compiler.lower.ops import _layers as layers

ROWS = 64


def start(*inputs):
    builder = Builder()
    builder.graph.inputs = list(inputs)
    return builder


def add(builder, tensor, other=1.0):
    result = Tensor(f"sum{len(builder.graph.layers)}", tensor.shape)
    builder.graph.layers.append(Layer("elementwise", result.name, [], [result], function=step("add", tensor, other)))
    return result


def finish(builder, *outputs):
    builder.graph.outputs = list(outputs)
    return builder.graph


def numbers(*shape):
    return (np.arange(np.prod(shape)) % 97).reshape(shape).astype(FLOAT)


def codes(zero_points, dtype=np.uint8):
    return Quantization(np.dtype(dtype), np.ones(len(zero_points), FLOAT), np.int32(zero_points))


def grow(builder, values, random):
    """Add one random layer, and its result according to NumPy."""
    tensors = list(values)
    x = tensors[-1 - min(random.geometric(0.4) - 1, len(tensors) - 1)]
    axis, op = int(random.integers(2)), random.choice(["add", "concat", "slice", "reshape"])
    if op == "concat" and values[x].size < 4000:
        fitting = [tensor for tensor in tensors if tensor.shape[1 - axis] == x.shape[1 - axis]]
        parts = [x, *(fitting[index] for index in random.integers(len(fitting), size=random.integers(1, 3)))]
        values[layers.concat(builder, parts, axis)] = np.concatenate([values[part] for part in parts], axis)
    elif op == "slice":
        begin = int(random.integers(x.shape[axis] // 2 + 1))
        end = int(random.integers((begin + x.shape[axis] + 1) // 2, x.shape[axis] + 1))
        values[layers.slice_axes(builder, x, [axis], [begin], [end])] = values[x].take(range(begin, end), axis)
    elif op == "reshape" and values[x].size:
        rows = int(random.choice([rows for rows in range(1, 17) if values[x].size % rows == 0]))
        values[layers.reshape(builder, x, [rows, -1])] = values[x].reshape(rows, -1)
    else:
        values[add(builder, x)] = values[x] + 1


@pytest.mark.parametrize("quantization", [None, codes([3]), codes([-5], np.int16)], ids=["f32", "u8", "i16"])
def test_random_graphs_of_views_equal_numpy(quantization):
    def stored(value):
        return (value + quantization.zero_points[0]).astype(quantization.dtype) if quantization else value

    random = np.random.default_rng(0)
    for _ in range(150):
        x = Tensor("x", (8, 24))
        builder, values = start(x), {x: numbers(8, 24)}
        for _ in range(random.integers(1, 25)):
            grow(builder, values, random)
        tensors = list(values)
        for tensor in tensors:
            tensor.quantization = quantization
        outputs = [tensors[-1], *(tensors[index] for index in random.integers(len(tensors), size=random.integers(4)))]
        given, observed = stored(numbers(8, 24)), {}
        results = Executable(finish(builder, *outputs)).run([given], int(random.integers(1, 3)), observed.__setitem__)
        assert list(observed) == tensors
        for tensor, result in [*observed.items(), *zip(outputs, results, strict=True), (x, given)]:
            assert_same_bits(result, stored(values[tensor]), tensor.name)


def test_nested_concatenations_and_slices_share_one_buffer():
    x = Tensor("x", (ROWS, 16))
    builder = start(x)
    inner = layers.concat(builder, [add(builder, x, 1.0), add(builder, x, 2.0)], 1)
    outer = layers.concat(builder, [add(builder, x, 3.0), inner], 1)
    graph = finish(builder, add(builder, layers.slice_axes(builder, outer, [1], [8], [40])))
    value = numbers(ROWS, 16)
    assert_same_bits(run_everywhere(graph, [value])[0], np.hstack([value + 3, value + 1, value + 2])[:, 8:40] + 1)
    assert Executable(graph).arena_bytes([value]) == 3 * value.nbytes


def test_reshaped_parts_are_written_straight_to_the_callers_output():
    x = Tensor("x", (ROWS, 16))
    builder = start(x)
    parts = [layers.reshape(builder, add(builder, x, amount), [-1, 4]) for amount in (1.0, 2.0)]
    graph = finish(builder, layers.reshape(builder, layers.concat(builder, parts, 0), [-1]))
    value = numbers(ROWS, 16)
    assert_same_bits(run_everywhere(graph, [value])[0], np.vstack([value + 1, value + 2]).ravel())
    assert Executable(graph).arena_bytes([value]) == 0


@pytest.mark.parametrize(("zero_points", "buffers"), [([1, 2, 3, 3], 2), ([1, 2, 3, 4], 3), ([3], 3)])
def test_a_part_lies_in_the_whole_only_if_its_codes_mean_the_same(zero_points, buffers):
    x = Tensor("x", (ROWS, 2))
    builder = start(x)
    left, right = add(builder, x, 1.0), add(builder, x, 2.0)
    whole = layers.concat(builder, [left, right], 1)
    left.quantization, right.quantization, whole.quantization = codes([1, 2]), codes([3]), codes(zero_points)
    graph, value = finish(builder, add(builder, whole, 0.0)), numbers(ROWS, 2)
    assert_same_bits(run_everywhere(graph, [value])[0], np.hstack([value + 1, value + 2]))
    assert Executable(graph).arena_bytes([value]) == buffers * value.size


def test_a_chain_of_5000_layers_needs_two_buffers():
    x = last = Tensor("x", (ROWS,))
    builder = start(x)
    for _ in range(5000):
        last = add(builder, last)
    executable, value = Executable(finish(builder, last)), numbers(ROWS)
    assert_same_bits(executable.run([value])[0], value + 5000)
    assert executable.arena_bytes([value]) == 2 * value.nbytes


def test_an_output_may_repeat_or_be_an_input_or_a_constant():
    x, index, fixed = Tensor("x", (3,)), Tensor("index", (), INDEX), constant(np.int16([4, 5]))
    builder = start(x, index)
    y = add(builder, x)
    results = run_everywhere(finish(builder, y, x, y, fixed, index), [numbers(3), np.int64(9)])
    assert [result.tolist() for result in results] == [[1, 2, 3], [0, 1, 2], [1, 2, 3], [4, 5], 9]


def test_shapes_follow_the_inputs_beyond_the_cache_and_from_many_threads():
    x = Tensor("x", (None, None))
    builder = start(x)
    executable = Executable(
        finish(builder, layers.reshape(builder, add(builder, x), layers.shape_of(builder, x, [1, 0])))
    )

    def check(rows):
        assert_same_bits(executable.run([numbers(rows, 5)], 2)[0], numbers(5, rows) + 1)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, [*range(40)] * 3))


def test_an_input_that_decides_a_shape_is_part_of_the_plans_key():
    x, rows = Tensor("x", (12,)), Tensor("rows", (1,), INDEX)
    builder = start(x, rows)
    y = layers.reshape(builder, x, [layers.integer_op(builder, "add", rows, 1), -1])
    executable = Executable(finish(builder, y))
    for count in (1, 2, 1, 3):
        inputs = [numbers(12), np.int64([count])]
        assert executable.shapes(inputs)[y] == (count + 1, 12 // (count + 1))
        assert_same_bits(executable.run(inputs)[0], numbers(count + 1, 12 // (count + 1)))
    with pytest.raises(_engine.Error, match=r"\(reshape\)"):
        executable.run([numbers(12), np.int64([4])])


@pytest.mark.parametrize("threads", [1, 3])
def test_errors_of_a_layer_or_an_observer_end_only_that_run(threads):
    x, indices = Tensor("x", (4,)), Tensor("indices", (1,), INDEX)
    builder = start(x, indices)
    y = layers.gather(builder, x, indices, 0)
    executable = Executable(finish(builder, y))
    with pytest.raises(_engine.Error, match=r"layer '.*' \(gather\)"):
        executable.run([numbers(4), np.int64([4])], threads)
    with pytest.raises(ZeroDivisionError):
        executable.run([numbers(4), np.int64([3])], threads, lambda tensor, _: tensor is y and 1 / 0)
    assert executable.run([numbers(4)[::-1], np.int64([3])], threads)[0].tolist() == [0]

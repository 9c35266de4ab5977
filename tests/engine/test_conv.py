"""The convolution layer against the oracle, bit for bit, through each of its methods."""

import numpy as np
import pytest
from support.conv_problems import F32, FUNCTIONS, I8, I16, U8, Problem, depthwise

from tidl_ep._compiler.graph.engine import Executable


def random_problem(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def pair(*choices):
        return pick(*choices), pick(*choices)

    kernel, dilations = pair(1, 1, 2, 3, 3, 4, 5, 7), pair(1, 1, 1, 2, 3)
    groups, inputs, outputs = pick(
        (1, rng.integers(1, 70), rng.integers(1, 70)),
        (1, rng.integers(1, 5), rng.integers(1, 40)),
        (rng.integers(2, 90), 1, 1),
        (rng.integers(2, 9), rng.integers(1, 9), rng.integers(1, 20)),
    )
    sizes = [(k - 1) * d + rng.integers(1, 14) for k, d in zip(kernel, dilations, strict=True)]
    types = *pick((U8, I8), (U8, I8), (U8, I8), (U8, I16), (I16, I8), (I16, I16)), pick(U8, U8, I16, F32)
    return Problem(
        shape=(pick(1, 1, 2), *sizes, groups * inputs),
        outputs=groups * outputs,
        kernel=kernel,
        strides=pair(1, 1, 1, 2, 2, 3),
        dilations=dilations,
        pads=pair(0, 1, 2, 5) + pair(0, 1, 3),
        padding=pick("explicit", "explicit", "same_upper", "same_lower"),
        groups=groups,
        types=(F32, F32, types[2]) if seed % 12 == 0 else types,
        depth=pick(0, 1, 2, 4, 8) if types[1] == I8 else 0,
        largest_weight=pick(None, 1000) if types[1] == I16 else None,
        function=pick(*FUNCTIONS),
        seed=seed,
    )


@pytest.mark.parametrize("seed", range(150))
def test_random_problems(seed):
    random_problem(seed).check()


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_partial_tiles_and_steps(depth):
    for rows, outputs, inputs in zip(range(1, 18), range(17, 0, -1), range(4, 55, 3), strict=True):
        function = FUNCTIONS[rows % len(FUNCTIONS)]
        Problem((rows, inputs), outputs, depth=depth, function=function).check(f"direct uint8, depth {depth}")


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_weights_at_their_bound_do_not_saturate(depth):
    problem = Problem((1, 4, 4, 96), kernel=(3, 3), depth=depth, full_scale=True, types=(U8, I8, F32))
    problem.check(f"direct uint8, depth {depth}")


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_few_channels_share_sums_along_a_row_of_taps(depth):
    problem = Problem(
        (1, 9, 12, 3), kernel=(7, 7), pads=(3, 3, 3, 3), depth=depth, full_scale=True, types=(U8, I8, F32)
    )
    problem.check(f"direct uint8, depth {depth}")


def test_a_broken_promise_takes_the_widening_kernel():
    Problem(depth=4, bounded=False, full_scale=True, types=(U8, I8, F32)).check("direct int16")


@pytest.mark.parametrize(
    ("types", "inputs"), [((I16, I16, F32), 700), ((I16, I8, F32), 700), ((U8, I16, F32), 700), ((U8, I8, F32), 70_000)]
)
def test_sums_past_32_bits_are_exact(types, inputs):
    Problem((7, inputs), 9, types=types, full_scale=True).check("direct int16")


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("shape", "outputs", "tile"), [((1, 6, 6, 40), 70, 2), ((2, 15, 19, 19), 19, 4), ((1, 7, 130, 32), 33, 4)]
)
def test_winograd(shape, outputs, tile, function):
    Problem(shape, outputs, (3, 3), pads=(1, 1, 1, 1), function=function).check(f"winograd {tile}x{tile}")


@pytest.mark.parametrize(("inputs", "tile"), [(115, 4), (116, 2)])
def test_winograd_is_exact_up_to_its_limit(inputs, tile):
    problem = Problem((1, 18, 18, inputs), 16, (3, 3), full_scale=True, types=(U8, I8, F32))
    problem.check(f"winograd {tile}x{tile}")


@pytest.mark.parametrize("types", [(U8, I16, U8), (I16, I16, I16)])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
@pytest.mark.parametrize("side", [4, 5, 7])
def test_depthwise_across_blocks(side, stride, dilation, types):
    shape = (1, 50, 9, 24) if side == 4 else (1, 5, 70, 201)
    depthwise(shape, side, stride, dilation, types=types, padding="same_upper").check("depthwise")


@pytest.mark.parametrize("seed", range(90))
def test_depthwise_bands(seed):
    rng, side = np.random.default_rng(seed), 3 if seed < 60 else 5
    stride, dilation = [(1, 1), (2, 1), (1, 2), (1, 1), (1, 5)][seed % 5]
    channels = int(rng.choice([8, 16, 24, 40, 208] if dilation > 1 else [2, 7, 8, 12, 16, 29, 32, 201]))
    pads = tuple(map(int, rng.integers(0, (side - 1) * dilation + 2, 4)))
    height, width = (max((side - 1) * dilation + 1 - pads[i] - pads[i + 2], 1) + int(rng.integers(12)) for i in (0, 1))
    shape = (1 + seed % 2, height, width + 150 * (seed % 7 == 0), channels)
    types = ((U8, I16, U8), (U8, I8, U8), (I16, I8, U8), (I16, I8, I16), (U8, I16, F32))[rng.integers(5)]
    if side == 5:  # which only the dot products take as bands
        types = (U8, I8, types[2])
    problem = depthwise(shape, side, stride, dilation, pads=pads, types=types, function=FUNCTIONS[seed % 6], seed=seed)
    problem.check("depthwise bands" if side == 3 else "depthwise")


@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_bands_of_an_image_larger_than_the_cache(stride):
    depthwise((1, 130, 129, 32), 3, stride, pads=(1, 1, 1, 1)).check("depthwise bands")


def test_dilated_bands_need_whole_vectors():
    depthwise((1, 9, 9, 12), 3, dilation=2, types=(U8, I16, F32)).check("depthwise")


@pytest.mark.parametrize(("weight", "method"), [(7281, "depthwise"), (7282, "direct int16")])
def test_depthwise_sums_at_the_edge_of_32_bits(weight, method):
    types = (I16, I16, F32)
    Problem(kernel=(3, 3), groups=16, types=types, largest_weight=weight, full_scale=True).check(method)


@pytest.mark.parametrize("function", ["gate", "broadcast"])
def test_a_residual_of_another_shape_broadcasts(function):
    Problem(kernel=(3, 3), pads=(1, 1, 1, 1), depth=2, function=function).check()


def test_an_empty_batch_gives_an_empty_result():
    Problem((0, 5, 5, 16), kernel=(3, 3)).check()


@pytest.mark.parametrize(("shape", "message"), [((1, 2, 9, 16), "kernel spans 3"), ((1, 9, 9, 15), "15 channels")])
def test_an_input_that_does_not_fit_is_named(shape, message):
    problem = Problem(kernel=(3, 3))
    problem.graph.inputs[0].shape = (None,) * 4
    problem.graph.inputs[0].quantization = problem.format(U8, 1, 1.0)
    with pytest.raises(RuntimeError, match=message):
        Executable(problem.graph).run([np.zeros(shape, U8)])

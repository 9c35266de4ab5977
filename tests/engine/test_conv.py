"""The convolution layer against the oracle, bit for bit, through each of its methods."""

from dataclasses import dataclass

import numpy as np
import pytest
from oracle.conv import conv
from support.engine import assert_same_bits, run_everywhere

from tidl_ep import _engine
from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.ir import RESULT, Graph, Layer, Quantization, Tensor, constant, step

U8, I8, I16, F32 = map(np.dtype, ("uint8", "int8", "int16", "float32"))
FUNCTIONS = ["none", "clamp", "residual", "wide residual", "silu", "prelu"]


@dataclass
class Problem:
    shape: tuple = (1, 5, 7, 16)
    outputs: int = 16
    kernel: tuple = (1, 1)
    strides: tuple = (1, 1)
    dilations: tuple = (1, 1)
    pads: tuple = (0, 0, 0, 0)
    padding: str = "explicit"
    groups: int = 1
    types: tuple = (U8, I8, U8)  # input, weights, output
    depth: int = 0
    bounded: bool = True  # whether the weights keep the promise of `depth`
    largest_weight: int | None = None
    full_scale: bool = False
    function: str = "none"
    seed: int = 0

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.stored = {}
        source = self.variable("x", self.shape, self.types[0], 1.0)
        weights = self.weights()
        gain = 1 / np.sqrt(np.sum(weights.astype(float) ** 2) / self.outputs + 1)
        gain /= {U8: 128, I16: 32768, F32: 1}[self.types[0]] * (np.sqrt(weights[0].size) if self.full_scale else 1)
        attributes = {key: getattr(self, key) for key in ("strides", "dilations", "pads", "padding", "groups", "depth")}
        attributes |= {"weights": weights, "bias": self.rng.normal(0, 0.2, self.outputs).astype(F32)}
        attributes["scales"] = (gain * self.rng.uniform(0.5, 1, self.outputs)).astype(F32)
        self.layer = Layer("conv", "conv", [source], [Tensor("y", (None,) * len(self.shape))], attributes)
        self.layer.function = self.make_function(conv(self.layer, self.stored).shape)
        self.layer.outputs[0].quantization = self.format(self.types[2], self.outputs, 4.0)
        self.graph = Graph(list(self.stored), self.layer.outputs, [self.layer])

    def format(self, dtype, channels, span):
        if dtype == F32:
            return None
        limits, count = np.iinfo(dtype), self.rng.choice([1, channels])
        scales = span * self.rng.uniform(0.5, 1.5, count) / (limits.max - limits.min)
        zero_points = self.rng.integers(limits.min, limits.max + 1, count, dtype=np.int32)
        return Quantization(dtype, scales.astype(F32), zero_points)

    def variable(self, name, shape, dtype, span):
        tensor = Tensor(name, shape, quantization=self.format(dtype, shape[-1], span))
        if dtype == F32:
            self.stored[tensor] = self.rng.normal(0, span, shape).astype(F32)
            return tensor
        limits = np.iinfo(dtype)
        codes = self.rng.integers(limits.min, limits.max + 1, shape)
        if self.full_scale:
            codes = np.where(self.rng.random(shape) < 0.01, codes, limits.max if dtype == U8 else limits.min)
        self.stored[tensor] = codes.astype(dtype)
        return tensor

    def weights(self):
        shape, dtype = (self.outputs, *self.kernel, self.shape[-1] // self.groups), self.types[1]
        if dtype == F32:
            return self.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(F32)
        largest = self.largest_weight or np.iinfo(dtype).max
        weights = self.rng.integers(-largest, largest + 1, shape)
        if self.full_scale:
            weights = np.full(shape, largest) * self.rng.choice([-1, 1], (self.outputs, 1, 1, 1))
        if shape[-1] < 4 and self.groups == 1 and self.dilations[1] == 1:
            weights = weights.reshape(*shape[:2], -1)
        channels = np.arange(weights.shape[-1])
        sets = channels // (4 * max(self.depth, 1)) * 2 + channels % 4 // 2
        for members in (sets == index for index in range(sets.max() + 1) if self.depth and self.bounded):
            part = weights[..., members]
            sums = np.maximum(*(np.maximum(sign * part, 0).sum(-1, keepdims=True) for sign in (1, -1)))
            weights[..., members] = np.trunc(part * 128 / np.maximum(sums, 128))
        return weights.reshape(shape).astype(dtype)

    def make_function(self, shape):
        if self.function in ("residual", "wide residual", "gate", "broadcast"):
            shape = {"gate": (shape[0], 1, 1, shape[-1]), "broadcast": (3, *shape[1:])}.get(self.function, shape)
            other = self.variable("other", shape, I16 if self.function == "wide residual" else U8, 2.0)
            return step("clamp", step("add", other, RESULT), -1.0, np.inf)
        slopes = constant(self.rng.uniform(-1, 1, self.outputs).astype(F32))
        known = {"clamp": step("clamp", RESULT, 0.0, 0.6), "silu": step("silu", RESULT)}
        return (known | {"prelu": step("prelu", RESULT, slopes), "none": None})[self.function]

    def check(self, avx2_method=None):
        inputs = list(self.stored.values())
        assert_same_bits(run_everywhere(self.graph, inputs)[0], conv(self.layer, self.stored))
        if avx2_method and "avx2" in _engine.kernel_families():
            assert Executable(self.graph, "avx2").profile(inputs, 1, 1)[0].method == avx2_method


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


def depthwise(shape, side, stride=1, dilation=1, **details):
    sizes = {"strides": (stride,) * 2, "dilations": (dilation,) * 2, "groups": shape[-1]}
    largest = 1300 if details.get("types", (U8, I8))[1] == I16 else None
    return Problem(shape, shape[-1], (side, side), largest_weight=largest, **sizes, **details)


@pytest.mark.parametrize("types", [(U8, I16, U8), (I16, I16, I16)])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
@pytest.mark.parametrize("side", [4, 5, 7])
def test_depthwise_across_strips(side, stride, dilation, types):
    shape = (1, 50, 9, 24) if side == 4 else (1, 5, 70, 201)
    depthwise(shape, side, stride, dilation, types=types, padding="same_upper").check("depthwise")


@pytest.mark.parametrize("seed", range(60))
def test_depthwise_bands(seed):
    rng = np.random.default_rng(seed)
    stride, dilation = [(1, 1), (2, 1), (1, 2), (1, 1), (1, 5)][seed % 5]
    channels = int(rng.choice([8, 16, 24, 40, 208] if dilation > 1 else [2, 7, 8, 12, 16, 29, 32, 201]))
    pads = tuple(map(int, rng.integers(0, 2 * dilation + 2, 4)))
    height, width = (max(2 * dilation + 1 - pads[i] - pads[i + 2], 1) + int(rng.integers(12)) for i in (0, 1))
    shape = (1 + seed % 2, height, width + 150 * (seed % 7 == 0), channels)
    types = ((U8, I16, U8), (U8, I8, U8), (I16, I8, U8), (I16, I8, I16), (U8, I16, F32))[rng.integers(5)]
    problem = depthwise(shape, 3, stride, dilation, pads=pads, types=types, function=FUNCTIONS[seed % 6], seed=seed)
    problem.check("depthwise bands")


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

"""Convolutions with random numbers, to hold to the oracle."""

from dataclasses import dataclass

import numpy as np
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
        self.result_shape = conv(self.layer, self.stored).shape
        self.layer.function = self.make_function(self.result_shape)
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
            assert self.method("avx2") == avx2_method

    def method(self, family):
        return Executable(self.graph, family).profile(list(self.stored.values()), 1, 1)[0].method


def depthwise(shape, side, stride=1, dilation=1, **details):
    sizes = {"strides": (stride,) * 2, "dilations": (dilation,) * 2, "groups": shape[-1]}
    largest = 1300 if details.get("types", (U8, I8))[1] == I16 else None
    return Problem(shape, shape[-1], (side, side), largest_weight=largest, **sizes, **details)

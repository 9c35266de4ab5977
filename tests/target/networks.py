"""Small ONNX networks that between them compile to most kinds of layer. Each gives its builder and its outputs."""

import numpy as np
from support.onnx_graphs import GraphBuilder


def convolutions():
    g = GraphBuilder(opset=19)
    stem = g.op("Relu", g.conv(g.input([1, 3, 38, 42]), 3, 32, strides=[2, 2]))
    x = g.op("Relu", g.op("Add", g.conv(g.op("Relu", g.conv(stem, 32, 32)), 32, 32), stem))
    x = g.op("Clip", g.conv(x, 32, 44, 1), np.float32(0), np.float32(6))
    x = g.op("HardSwish", g.conv(x, 44, 44, 3, group=44))
    x = g.conv(x, 44, 44, 5, group=44, strides=[2, 2])
    x = g.op("Mul", x, g.op("Sigmoid", x))
    x = g.op("Mul", x, g.op("Sigmoid", g.conv(g.op("GlobalAveragePool", x), 44, 44, 1)))
    pools = [g.op(op, x, kernel_shape=[3, 3], pads=[1] * 4) for op in ("MaxPool", "AveragePool", "LpPool")]
    x = g.conv(g.op("Concat", *pools, axis=1), 132, 20, 3, group=2, dilations=[2, 2])
    x = g.op("PRelu", x, g.weights(20, 1, 1))
    larger = [g.op("Resize", x, None, [1.0, 1, 2, 1.5], mode=mode) for mode in ("nearest", "linear")]
    mask = g.op("ConvTranspose", g.op("Add", *larger), g.weights(20, 5, 2, 2), strides=[2, 2])
    pooled = g.op("Flatten", g.op("ReduceMax", x, [2, 3]))
    scores = g.op("Softmax", g.op("Gemm", pooled, g.weights(10, 20), transB=1))
    return g, [mask, g.op("ArgMax", mask, axis=1), *g.op("TopK", scores, [3], outputs=2)]


def sequences():
    g = GraphBuilder(opset=20)
    x = g.op("LayerNormalization", g.input([2, 9, 24]), np.ones(24), np.zeros(24))
    query, key, value = (g.op("MatMul", x, g.weights(24, 24)) for _ in range(3))
    scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1]))
    x = g.op("MatMul", g.op("Softmax", g.op("Mul", scores, np.float32(0.2))), value)
    x = g.op("Gelu", g.op("MatMul", x, g.weights(24, 24)))
    states = g.op("LSTM", x, g.weights(1, 40, 24), g.weights(1, 40, 10), hidden_size=10)
    products = g.op("MatMul", g.op("Transpose", x, perm=[0, 2, 1]), value)
    waves = [g.op(op, x) for op in ("Sin", "Cos", "Atan", "Erf", "Tanh", "Softplus", "Elu")]
    return g, [states, products, g.op("CumSum", x, 1), g.op("Sum", *waves)]


def sampling():
    g = GraphBuilder(opset=19)
    x = g.conv(g.input([1, 4, 9, 11]), 4, 8)
    sampled = g.op("GridSample", x, g.input([1, 6, 7, 2]))
    deformed = g.op("DeformConv", x, g.weights(6, 8, 3, 3), g.conv(x, 8, 18), pads=[1] * 4)
    return g, [sampled, deformed, g.op("LRN", x, size=3)]


def movement():
    g = GraphBuilder(opset=19)
    x = g.conv(g.input([2, 4, 8, 10], declared=["batch", 4, "height", 10]), 4, 12)
    x = g.op("Pad", g.op("SpaceToDepth", x, blocksize=2), [0, 0, 1, 0, 0, 0, 1, 1], mode="reflect")
    x = g.op("Tile", g.op("Slice", x, [40], [4], [1], [-3]), [1, 1, 2, 1])
    x = g.conv(g.op("Gather", x, [5, 0, 3], axis=3), 12, 7, 1)
    sizes = g.op("Shape", x)
    batch, height = g.op("Gather", sizes, [0]), g.op("Gather", sizes, 2)
    rows = g.op("Reshape", x, g.op("Concat", g.op("Mul", batch, [7]), [-1], axis=0))
    ramp = g.op("Cast", g.op("Range", 0, g.op("Mul", height, 3), 1), to=1)
    rows = g.op("Add", rows, g.op("Div", ramp, g.op("Cast", g.op("Size", x), to=1)))
    widest = g.op("ReduceMax", sizes, keepdims=1)
    expanded = g.op("Expand", g.op("ReduceMean", rows, [1]), g.op("Concat", [1], widest, axis=0))
    picked = g.op("GatherElements", rows, g.rng.integers(0, 30, (4, 5)), axis=1)
    pairs = g.op("GatherND", rows, [[0, 1], [6, 2]])
    scattered = g.op("ScatterElements", rows, [[3, 1, 4, 0, 9]], g.op("Slice", picked, [0], [1]), axis=1)
    return g, [expanded, picked, g.op("ScatterND", scattered, [[1, 1], [2, 5]], pairs)]


NETWORKS = [convolutions, sequences, sampling, movement]

"""Models for the tests and the pictures of the command-line tools."""

import numpy as np

from .onnx_graphs import GraphBuilder

HOSTILE_NAMES = [
    "</title></svg><script>window.hacked=1</script>",
    '"><img src=x onerror="window.hacked=1">',
    "[bold red]{{ 7*7 }}[/] & '$(id)'",
    "../../up\x1b[2J\n\u202eright",
    "long/" * 200,
]


def small_classifier():
    """Ten classes of 32x32 images, with an operator in the middle that the engine lacks."""
    g = GraphBuilder()
    x = g.op("Relu", g.conv(g.input([1, 3, 32, 32], 0, 1), 3, 16, name="stem", strides=[2, 2]), name="stem.relu")
    for block in ("block1", "block2"):
        y = g.op("Relu", g.conv(x, 16, 16, name=f"{block}.conv1"), name=f"{block}.relu")
        x = g.op("Add", x, g.conv(y, 16, 16, name=f"{block}.conv2"), name=f"{block}.add")
    x = g.op("Mul", x, g.op("Det", g.op("Tanh", g.op("Reshape", x, [1, 16, 16, 16, 1, 1])), name="odd"), name="gate")
    x = g.op("Flatten", g.op("GlobalAveragePool", g.conv(x, 16, 32, name="head")))
    return g, g.model(g.op("Gemm", x, g.weights(10, 32), transB=1, name="scores"))


def uneven_channels(blocks=2):
    """One channel of `uneven` is 300 times the others, so one 8-bit scale for that tensor wipes them out."""
    g = GraphBuilder()
    x = g.op("Relu", g.conv(g.input([1, 3, 24, 24], 0, 1), 3, 8, name="stem"), name="stem.relu")
    for block in range(blocks):
        y = g.op("Relu", g.conv(x, 8, 8, name=f"block{block}.conv1"), name=f"block{block}.relu")
        x = g.op("Add", x, g.conv(y, 8, 8, name=f"block{block}.conv2"), name=f"block{block}.add")
    gains = np.array([300, 1, 1, 1, 1, 1, 1, 1.0])
    x = g.op("Conv", x, g.weights(8, 8, 1, 1) * gains.reshape(8, 1, 1, 1), name="uneven")
    x = g.op("Conv", x, g.weights(8, 1, 3, 3) / gains.reshape(8, 1, 1, 1), group=8, pads=[1] * 4, name="after")
    return g, g.model(g.conv(g.op("Relu", x, name="after.relu"), 8, 4, name="head"))


def hostile_names():
    g = GraphBuilder()
    x = g.input([1, 3, 8, 8])
    for name in HOSTILE_NAMES:
        x = g.conv(x, 3, 3, name=name)
    return g, g.model(x)

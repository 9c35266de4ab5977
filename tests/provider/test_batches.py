"""A large batch runs frame by frame, but only where that changes nothing."""

import numpy as np
import pytest
from support.engine import assert_same_bits
from support.onnx_graphs import GraphBuilder
from support.sessions import compile_model, open_session

import tidl_ep
from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.write.artifacts import read_artifacts

BATCH = [6, 3, 160, 160]
APART = {
    "plain": lambda g, x: x,
    "pooled": lambda g, x: g.op("Softmax", g.op("Flatten", g.op("GlobalAveragePool", x))),
    "resized": lambda g, x: g.op("Resize", x, None, None, g.op("Div", g.op("Shape", x), [1, 1, 2, 2]), mode="linear"),
}
MIXING = {
    "softmax": lambda g, x: g.op("Softmax", x, axis=0),
    "centred": lambda g, x: g.op("Sub", x, g.op("ReduceMean", x, axes=[0])),
    "reversed": lambda g, x: g.op("Slice", x, [-1], [-100], [0], [-1]),
    "shifted": lambda g, x: g.op("Pad", x, [1, 0, 0, 0, -1, 0, 0, 0]),
    "scaled by the count": lambda g, x: g.op("Mul", x, g.op("Cast", g.op("Shape", x, end=1), to=1)),
}


@pytest.mark.parametrize("name", APART | MIXING)
def test_a_batch_gives_the_bits_of_the_whole(tmp_path, name):
    g = GraphBuilder()
    x = g.conv(g.op("Relu", g.conv(g.input(BATCH, declared=["n", 3, "h", "w"]), 3, 32, 1)), 32, 4, 1)
    model = g.model((APART | MIXING)[name](g, x))
    compile_model(model, tmp_path, [g.feeds(x0=[6, 3, 8, 8]) for _ in range(2)])
    session, feed = open_session(model, tmp_path), g.feeds()
    (graph,) = read_artifacts(tmp_path).subgraphs
    assert_same_bits(session.run(None, feed)[0], Executable(graph).run([feed["x0"]])[0])
    # Only a check of each frame can notice one that is faint among loud ones.
    feed["x0"][2:4] *= np.float32(1e-5)
    session.run(None, feed)
    assert tidl_ep.out_of_range(session).get("x0") == (1 if name in APART else None)

from support.onnx_graphs import GraphBuilder


def residual_network(seed=0, declared=None):
    """A model that ONNX Runtime's basic optimisations rewrite, and three frames. Denying "middle" cuts it in two."""
    g = GraphBuilder(seed=seed)
    x = g.conv(g.input([1, 3, 10, 12], declared=declared), 3, 8, name="first")
    x = g.op("BatchNormalization", x, *g.rng.uniform(0.5, 1.5, (4, 8)), name="norm")
    x = g.op("Identity", g.op("HardSwish", x, name="activation"))
    y = g.conv(g.op("Add", x, g.conv(x, 8, 8, name="middle")), 8, 4, name="last")
    return g.model(y), g.frames(3)

"""Orders the layers so that the runtime plans as little as possible anew for each number of rows."""

from ..graph.ir import Graph, Layer, Tensor
from ..graph.schema import Trait


def order_by_stage(graph: Graph) -> None:
    """A layer waits only for the selections that it depends on, so those of all classes share one stage."""
    ready: dict[Tensor, int] = {}
    stages: dict[Layer, int] = {}
    for layer in graph.layers:
        stages[layer] = max((ready.get(tensor, 0) for tensor in layer.reads), default=0)
        ready |= dict.fromkeys(layer.outputs, stages[layer] + layer.has(Trait.FINDS_ROWS))
    graph.layers.sort(key=stages.__getitem__)

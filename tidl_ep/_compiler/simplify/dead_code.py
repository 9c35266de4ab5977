"""Removes the layers that no output depends on."""

from ..graph.ir import Graph


def remove_dead_layers(graph: Graph) -> None:
    needed = set(graph.outputs)
    alive = []
    for layer in reversed(graph.layers):
        if needed.intersection(layer.outputs):
            needed.update(layer.reads)
            alive.append(layer)
    graph.layers = alive[::-1]

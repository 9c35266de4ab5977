"""Lets a layer write a graph output directly, where lowering made a copy."""

from ..ir import Graph


def drop_output_copies(graph: Graph) -> None:
    producers = graph.producers()
    for position, output in enumerate(graph.outputs):
        copy = producers[output]
        source = copy.inputs[0]
        if source in producers and source not in graph.outputs:
            source.name, source.onnx_name, source.layout = output.name, output.onnx_name, output.layout
            graph.outputs[position] = source
            graph.layers.remove(copy)

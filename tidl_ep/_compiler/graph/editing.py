"""Questions about layers, and the few edits of a graph that the passes share."""

from collections.abc import Mapping
from dataclasses import replace

from .ir import FLOAT, RESULT, Graph, Layer, Step, Tensor, step
from .queries import moved_inputs, moves_data
from .schema import Trait


def rewire(layer: Layer, substitutes: Mapping[Tensor, Tensor], skipped: str = "") -> None:
    """Make the layer read the substitutes, and leave out the steps of that name."""
    layer.inputs = [substitutes.get(tensor, tensor) for tensor in layer.inputs]
    steps: dict[Step | Tensor, Step] = {}
    for item in layer.function.walk() if layer.function else ():
        if isinstance(item, Step):
            arguments = tuple(steps[a] if isinstance(a, Step) else substitutes.get(a, a) for a in item.arguments)
            first = arguments[0] if arguments else item
            passes_on = not arguments or item.op == skipped
            steps[item] = first if passes_on and isinstance(first, Step) else Step(item.op, arguments)
    layer.function = steps[layer.function] if layer.function else None


def copy_graph(graph: Graph) -> Graph:
    """A graph that can be edited freely. Constants are shared."""
    twins = {tensor: tensor if tensor.constant is not None else replace(tensor) for tensor in graph.tensors()}
    layers = [
        replace(layer, outputs=[twins[tensor] for tensor in layer.outputs], attributes=dict(layer.attributes))
        for layer in graph.layers
    ]
    for layer in layers:
        rewire(layer, twins)
    return Graph([twins[tensor] for tensor in graph.inputs], [twins[tensor] for tensor in graph.outputs], layers)


def drop_idle_conversions(graph: Graph) -> None:
    """Those from float to float, which are left where a convolution's input has become float after all."""
    sources: dict[Tensor, Tensor] = {}
    layers = []
    for layer in graph.layers:
        rewire(layer, sources)
        ends = layer.inputs + layer.outputs
        is_copy = layer.is_conversion and layer.outputs[0] not in graph.outputs
        if is_copy and not layer.nodes and all(t.dtype == FLOAT and not t.quantization for t in ends):
            sources[layer.outputs[0]] = layer.inputs[0]
        else:
            layers.append(layer)
    graph.layers = layers


def add_before_rounding(graph: Graph, amounts: Mapping[Tensor, float]) -> None:
    """To each of those tensors, wherever values enter it that are not copies of another's codes."""
    layers = []
    for layer in graph.layers:
        target = layer.outputs[0]
        if target in amounts and moves_data(layer):
            for source in (tensor for tensor in moved_inputs(layer) if tensor not in amounts):
                twin = twin_of(source, "nudged")
                # Codes are quicker to move than floats, but a format for each channel needs the final order.
                if target.quantization and len(target.quantization.scales) == 1:
                    twin.quantization = target.quantization
                layers.append(
                    Layer("elementwise", twin.name, [], [twin], function=step("add", source, amounts[target]))
                )
                rewire(layer, {source: twin})
        elif target in amounts and layer.has(Trait.TAKES_FUNCTION):
            value = layer.inputs.pop() if layer.is_conversion else layer.function or RESULT
            layer.function = step("add", value, amounts[target])
        layers.append(layer)
    graph.layers = layers


def keep_in_float(layer: Layer) -> None:
    """A prescribed format still wins: there the model itself has rounded."""
    layer.in_float = layer.has_weights and not (layer.inputs[0].prescribed and layer.prescribed_weights)


def twin_of(tensor: Tensor, role: str) -> Tensor:
    """A new tensor for the same values in another format."""
    return Tensor(f"{tensor.name}/{role}", tensor.shape)


def conversion(source: Tensor, target: Tensor) -> Layer:
    return Layer("elementwise", f"{target.name}/convert", [source], [target])

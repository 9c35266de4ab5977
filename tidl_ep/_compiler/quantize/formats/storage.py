"""Decides which tensors are held in fixed point, and inserts conversions where a reader needs the other form.

Fixed point is for what convolutions read, and for large tensors that stream between them. All else stays in float:
gates, inputs of softmax and normalisation, and tails with no convolution behind them.
"""

from ...calibrate.statistics import Statistics, Summary
from ...graph.editing import conversion, rewire, twin_of
from ...graph.ir import Graph, Layer, Tensor
from ...graph.queries import moved_inputs, moves_data, reals
from ...graph.schema import Formats, Trait

TINY_ROWS = 4
HUGE_ELEMENTS = 2**21


def is_tiny(summary: Summary) -> bool:
    """Whether the tensor is a few vectors, such as a pooled image, rather than a map or a sequence."""
    shape = summary.shape
    return not shape or summary.size <= TINY_ROWS * shape[-1] or (len(shape) == 4 and shape[1] * shape[2] == 1)


def is_integer_conv(layer: Layer) -> bool:
    return layer.has_weights and not layer.in_float


def choose_storage(graph: Graph, statistics: Statistics) -> set[Tensor]:
    """The tensors that need a calibrated format. Prescribed ones have theirs."""
    fixed = _wanted(graph, statistics)
    for layer in graph.layers:
        outputs = reals(layer.outputs)
        if layer.formats is Formats.COPIES and not fixed.issuperset(moved_inputs(layer) + outputs):
            fixed.difference_update(outputs)
    _insert_conversions(graph, fixed, statistics)
    return fixed


def huge_tails(graph: Graph, fixed: set[Tensor], statistics: Statistics) -> set[Tensor]:
    """Float tensors that are only rearranged into outputs, and so large that 16 bits save real time."""
    consumers, outputs = graph.consumers(), set(graph.outputs)
    return {
        tensor
        for layer in graph.layers
        for tensor in _eligible(layer, outputs)
        if layer.formats is Formats.ANY
        and tensor not in fixed
        and statistics[tensor].size >= HUGE_ELEMENTS
        and all(r.formats is Formats.COPIES_OR_CONVERTS and outputs.issuperset(r.outputs) for r in consumers[tensor])
    }


def _eligible(layer: Layer, boundary: set[Tensor]) -> list[Tensor]:
    if layer.formats is Formats.FLOAT_ONLY:
        return []
    return [t for t in reals(layer.outputs) if not (t in boundary or t.exact or t.prescribed)]


def _wanted(graph: Graph, statistics: Statistics) -> set[Tensor]:
    after_conv: set[Tensor] = set()
    for layer in graph.layers:
        if layer.has_weights or after_conv.intersection(layer.reads):
            after_conv.update(reals(layer.outputs))
    # A QDQ model says itself where it rounds, and its frames need not be representative.
    prequantized = any(layer.prescribed_weights for layer in graph.layers)
    consumers, boundary = graph.consumers(), set(graph.outputs)
    before_conv: set[Tensor] = set()
    needed: set[Tensor] = set()
    fixed: set[Tensor] = set()

    def streams(reader: Layer) -> bool:
        if moves_data(reader):
            return fixed.issuperset(reals(reader.outputs))
        return (reader.has(Trait.STREAMS) and not reader.in_float) or not reals(reader.outputs)

    for layer in reversed(graph.layers):
        for tensor in _eligible(layer, boundary):
            between = tensor in after_conv and tensor in before_conv and not prequantized
            if tensor in needed or (
                between and not is_tiny(statistics[tensor]) and all(map(streams, consumers[tensor]))
            ):
                fixed.add(tensor)
        if is_integer_conv(layer) or before_conv.intersection(layer.outputs):
            before_conv.update(reals(layer.reads))
        if is_integer_conv(layer):
            needed.add(layer.inputs[0])
        elif moves_data(layer) and any(tensor in needed and tensor in fixed for tensor in layer.outputs):
            needed.update(moved_inputs(layer))
    return fixed


def _insert_conversions(graph: Graph, fixed: set[Tensor], statistics: Statistics) -> None:
    twins: dict[Tensor, Tensor] = {}
    layers: list[Layer] = []

    def is_fixed(tensor: Tensor) -> bool:
        return tensor in fixed or tensor.prescribed is not None

    def converted(tensor: Tensor) -> Tensor:
        if tensor not in twins:
            twins[tensor] = twin = twin_of(tensor, "float" if is_fixed(tensor) else "fixed")
            statistics[twin] = statistics[tensor]
            layers.append(conversion(tensor, twin))
            if not is_fixed(tensor):
                fixed.add(twin)
        return twins[tensor]

    for layer in graph.layers:
        outputs = reals(layer.outputs)
        if layer.has_weights:
            if is_fixed(layer.inputs[0]) != is_integer_conv(layer):
                layer.inputs[0] = converted(layer.inputs[0])
        elif layer.formats is Formats.FLOAT_ONLY or (
            layer.formats is Formats.COPIES and not any(map(is_fixed, outputs))
        ):
            rewire(layer, {tensor: converted(tensor) for tensor in reals(layer.reads) if is_fixed(tensor)})
        layers.append(layer)
    graph.layers = layers

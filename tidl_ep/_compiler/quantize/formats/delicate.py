"""Finds the values that no fixed-point format suits, whatever its range, and keeps them in float."""

from collections.abc import Iterator

from ...calibrate.statistics import Statistics
from ...graph.editing import keep_in_float
from ...graph.ir import FLOAT, RESULT, Graph, Layer, Step, Tensor
from ...graph.queries import moves_data, reals, variables
from ...graph.schema import Trait

JUMPS = frozenset({"equal", "less", "floor", "round"})
PICKS = frozenset({"min", "max", "clamp", "select"})
KEEP_SMALLNESS = frozenset({"add", "mul", "fma", "max", "clamp", "sqrt", "abs", "pow"})
MANY_FAINT = 0.05  # features behind a ReLU have about a hundredth
SENTINEL = 16.0  # times the largest value that survives it
MOST_COORDINATES = 4


def keep_delicate_in_float(graph: Graph, statistics: Statistics) -> None:
    for find in (_not_finite, _whole_numbers, _faint_values, _sentinels, _candidates):
        for tensor in list(find(graph, statistics)):
            tensor.exact |= not tensor.prescribed
    for layer in graph.layers:
        if layer.has_weights and (not statistics[layer.inputs[0]].finite or _mixes_coordinates(layer)):
            keep_in_float(layer)


def _not_finite(graph: Graph, statistics: Statistics) -> Iterator[Tensor]:
    return (tensor for tensor, summary in statistics.items() if not summary.finite)


def _whole_numbers(graph: Graph, statistics: Statistics) -> Iterator[Tensor]:
    """Counts and masks on their way to a comparison or an index, here or behind the subgraph."""

    def is_whole(tensor: Tensor) -> bool:
        return statistics[tensor].whole and statistics[tensor].reach > 0

    demanded = {tensor for tensor in reals(graph.outputs) if tensor.compared or is_whole(tensor)}
    for layer in reversed(graph.layers):
        sources = reals(variables(layer))
        jumps = bool(_steps(layer) & JUMPS) or (layer.kind == "cast" and layer.outputs[0].dtype != FLOAT)
        if not jumps and not demanded.intersection(layer.outputs):
            continue
        if layer.has_weights:
            if not is_whole(layer.inputs[0]):
                continue
            keep_in_float(layer)
        demanded.update(sources)
    return filter(is_whole, demanded)


def _faint_values(graph: Graph, statistics: Statistics) -> Iterator[Tensor]:
    """Powers that span many decades before a logarithm or a division, which make the smallest count the most."""

    def is_power(tensor: Tensor) -> bool:
        return tensor.dtype == FLOAT and statistics[tensor].low.min() >= 0 and statistics[tensor].faint > MANY_FAINT

    found: set[Tensor] = set()
    for layer in reversed(graph.layers):
        function = layer.function or RESULT
        roots = [argument for item in function.walk() if (argument := _magnified(item))]
        leaves = _leaves([*roots, function] if found.intersection(layer.outputs) else roots)
        found.update(leaf for leaf in leaves if isinstance(leaf, Tensor) and is_power(leaf))
        if RESULT in leaves and (not layer.has_weights or layer.attributes["weights"].min() >= 0):
            powers = list(filter(is_power, layer.inputs))
            found.update(powers)
            if powers:
                keep_in_float(layer)
    return iter(found)


def _sentinels(graph: Graph, statistics: Statistics) -> Iterator[Tensor]:
    """Tensors with a mask's or a border's huge values, which a later layer discards."""
    survivors: dict[Tensor, float] = {}
    for layer in reversed(graph.layers):
        outputs = reals(layer.outputs)
        reaches = [survivors[tensor] for tensor in outputs if tensor in survivors]
        if outputs and _discards(layer):
            reaches.append(max(statistics[tensor].reach for tensor in outputs))
        for tensor in reals(layer.operands if layer.has_weights else layer.reads):
            if reaches and statistics[tensor].reach > SENTINEL * min(reaches) > 0:
                survivors[tensor] = min(reaches)
    return iter(survivors)


def _candidates(graph: Graph, statistics: Statistics) -> Iterator[Tensor]:
    """The boxes and scores that rows are picked by, among which rounding would make ties."""
    return (tensor for layer in graph.layers if layer.has(Trait.FINDS_ROWS) for tensor in reals(variables(layer)))


def _discards(layer: Layer) -> bool:
    extreme = layer.kind == "max_pool" or (layer.kind == "reduce" and layer.attributes["op"] in ("max", "min"))
    return extreme or moves_data(layer) or bool(_steps(layer) & PICKS)


def _mixes_coordinates(layer: Layer) -> bool:
    """A small matrix on a list of points or boxes, which must be right to a pixel. In float it costs no more."""
    filters, *taps, inputs = layer.attributes["weights"].shape
    is_small = taps == [1, 1] and layer.attributes["groups"] == 1 and max(inputs, filters / 2) <= MOST_COORDINATES
    return is_small and layer.inputs[0].layout != (0, 2, 3, 1)


def _steps(layer: Layer) -> set[str]:
    return {item.op for item in layer.function.walk() if isinstance(item, Step)} if layer.function else set()


def _magnified(item: Step | Tensor) -> Step | Tensor | None:
    if isinstance(item, Tensor):
        return None
    exponent = item.arguments[1] if item.op == "pow" else None
    is_root = isinstance(exponent, Tensor) and exponent.constant is not None and (exponent.constant < 0.5).all()
    return item.arguments[0] if item.op == "log" or is_root else item.arguments[1] if item.op == "div" else None


def _leaves(roots: list[Step | Tensor]) -> set[Step | Tensor]:
    """What those values are made of, by steps whose result is small only where their arguments are."""
    seen, pending = set(roots), list(roots)
    for item in pending:
        if isinstance(item, Step) and item.op in KEEP_SMALLNESS:
            pending += [argument for argument in item.arguments if argument not in seen]
            seen.update(item.arguments)
    return seen

"""Applies local rewrites to a graph in one sweep.

A rule looks at a layer and at those before it, and returns the layers that should stand in its place. Layers that
lose their last reader go at once, and the replacement inherits their ONNX nodes and names.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import wraps

from ..graph.ir import FLOAT, Graph, Layer, Step, Tensor
from ..graph.schema import KINDS

Rule = Callable[["Editor", Layer], list[Layer] | None]


def rewrites(*kinds: str) -> Callable[[Rule], Rule]:
    """The rule sees only layers of those kinds."""
    assert KINDS.keys() >= set(kinds)
    return lambda rule: wraps(rule)(lambda editor, layer: rule(editor, layer) if layer.kind in kinds else None)


def sweep(*rules: Rule) -> Callable[[Graph], None]:
    """A pass that applies the rules to each layer, and to what they make of it, until none applies."""
    return lambda graph: Editor(graph).apply(rules)


class Editor:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._outputs = set(graph.outputs)
        self._producers: dict[Tensor, Layer] = {}
        self._readers: defaultdict[Tensor, dict[Layer, None]] = defaultdict(dict)
        self._settled: dict[Layer, int] = {}  # the layers before the current one, with rising numbers
        for layer in graph.layers:
            self._link(layer)

    def apply(self, rules: Iterable[Rule]) -> None:
        pending, visits = self._graph.layers[::-1], 0
        while pending:
            layer, visits = pending.pop(), visits + 1
            replacement = next((made for rule in rules if (made := rule(self, layer)) is not None), None)
            if replacement is None:
                self._settled[layer] = visits
                continue
            for new in replacement:
                self._link(new)
            self._remove(layer, replacement)
            pending += replacement[::-1]
        self._graph.layers = list(self._settled)

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._outputs

    def producer(self, tensor: Tensor) -> Layer | None:
        return self._producers.get(tensor)

    def readers(self, tensor: Tensor) -> list[Layer]:
        return list(self._readers[tensor])

    def position(self, layer: Layer) -> int | None:
        """None for the current layer and those after it."""
        return self._settled.get(layer)

    def is_private(self, tensor: Tensor) -> bool:
        """Whether only one layer ever sees the tensor."""
        return len(self._readers[tensor]) == 1 and tensor not in self._outputs

    def private_producer(self, tensor: Tensor, *kinds: str) -> Layer | None:
        """The layer of one of those kinds that writes the tensor, if the tensor could vanish unnoticed."""
        layer = self.producer(tensor)
        return layer if layer and layer.kind in kinds and self.is_private(tensor) and not tensor.prescribed else None

    def redirect(self, old: Tensor, new: Tensor) -> None:
        """Make all readers of one tensor read another."""
        for layer in self._readers.pop(old, {}):
            layer.inputs = [new if tensor is old else tensor for tensor in layer.inputs]
            layer.function = layer.function and substitute(layer.function, {old: new})
            self._readers[new][layer] = None

    def rename(self, old: Tensor, new: Tensor) -> None:
        """Make the producer and the readers of one tensor use another."""
        layer = self._producers[new] = self._producers.pop(old)
        layer.outputs = [new if tensor is old else tensor for tensor in layer.outputs]
        hide_names(layer, [old])
        self.redirect(old, new)

    def _link(self, layer: Layer) -> None:
        self._producers.update(dict.fromkeys(layer.outputs, layer))
        for tensor in layer.reads:
            self._readers[tensor][layer] = None

    def _remove(self, layer: Layer, replacement: list[Layer]) -> None:
        # A layer that is dropped leaves its names to the one that computes its input.
        source = self.producer(layer.reads[0]) if not replacement else None
        heir = next((new for new in replacement if new.name == layer.name), replacement[-1] if replacement else source)
        dead = [layer]
        for gone in dead:
            self._settled.pop(gone, None)
            for tensor in dict.fromkeys(gone.reads):
                self._readers[tensor].pop(gone, None)
                before = self.producer(tensor)
                if before in self._settled and before not in dead and not any(map(self._is_used, before.outputs)):
                    dead.append(before)
        if heir is None:
            return
        kept = {name for new in replacement if new is not heir for name in new.nodes}
        for gone in dead:
            nodes = [name for name in gone.nodes if name not in kept]
            heir.nodes = list(dict.fromkeys(heir.nodes + nodes if gone is layer else nodes + heir.nodes))
            heir.onnx_names = list(dict.fromkeys(heir.onnx_names + gone.onnx_names))
            hide_names(heir, [tensor for tensor in gone.outputs if not self._is_used(tensor)])

    def _is_used(self, tensor: Tensor) -> bool:
        return bool(self._readers[tensor]) or tensor in self._outputs


def hide_names(layer: Layer, tensors: Iterable[Tensor]) -> None:
    visible = {tensor.onnx_name for tensor in layer.outputs}
    names = [*layer.onnx_names, *(tensor.onnx_name for tensor in tensors)]
    layer.onnx_names = [name for name in dict.fromkeys(names) if name and name not in visible]


def substitute(function: Step, replacements: Mapping[Step | Tensor, Step | Tensor]) -> Step:
    """The function with those of its steps and operands replaced. Shared steps stay shared."""
    made: dict[Step | Tensor, Step | Tensor] = dict(replacements)
    for item in function.walk():
        if isinstance(item, Step) and item not in made and any(argument in made for argument in item.arguments):
            made[item] = Step(item.op, tuple(made.get(argument, argument) for argument in item.arguments))
    result = made.get(function, function)
    assert isinstance(result, Step)
    return result


def unnamed(tensor: Tensor, role: str, **changes: object) -> Tensor:
    """A new tensor like that one, which holds no ONNX tensor."""
    return replace(tensor, name=f"{tensor.name}/{role}", onnx_name=None, layout=None, **changes)  # type: ignore[arg-type]


def copy_of(source: Tensor, layer: Layer) -> Layer:
    """What stands in for a layer that turns out to pass that tensor on."""
    kind = "elementwise" if layer.outputs[0].dtype == FLOAT else "cast"
    return replace(layer, kind=kind, inputs=[source], attributes={}, function=None)

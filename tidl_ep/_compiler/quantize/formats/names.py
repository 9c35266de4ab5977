"""Resolves TI's two lists of layers that get 16 bits."""

from collections.abc import Iterable
from difflib import get_close_matches

from ...._engine import Error
from ...graph.ir import Graph, Layer, Tensor
from ...graph.queries import reals
from ..settings import Settings


def check_names(settings: Settings, known: Iterable[str]) -> None:
    """Refuse a listed name that is not among the tensors and nodes of the whole model."""
    names = set(known)
    lists = {"output_feature_16bit_names_list": settings.wide_outputs, "params_16bit_names_list": settings.wide_weights}
    for option, listed in lists.items():
        for name in listed:
            if name not in names:
                near = ", ".join(map(repr, get_close_matches(name, sorted(names), cutoff=0.5)))
                remedy = f"Did you mean {near}?" if near else "The layer_info.txt of an earlier compilation lists them."
                raise Error(f"advanced_options:{option}: the model has no tensor or node {name!r}. {remedy}")


def named_layers(graph: Graph, listed: Iterable[str]) -> list[Layer]:
    """The layers that compute those tensors or nodes. Names in other subgraphs match nothing."""
    names = set(listed)
    return [
        layer
        for layer in graph.layers
        if names.intersection([*layer.nodes, *layer.onnx_names, *(tensor.onnx_name for tensor in layer.outputs)])
    ]


def wide_by_name(graph: Graph, listed: tuple[str, ...], others: set[Tensor]) -> set[Tensor]:
    """The named tensors and those others. Where one is float anyway, it stands for the fixed-point form made of it."""
    named = {tensor for layer in named_layers(graph, listed) for tensor in reals(layer.outputs)} | others
    named.update(tensor for tensor in graph.inputs if tensor.onnx_name in listed)
    for layer in graph.layers:
        if (layer.is_conversion or layer.kind == "transpose") and layer.inputs[0] in named:
            named.update(layer.outputs)
    return named

"""Resolves TI's two lists of layers that get 16 bits."""

from collections.abc import Iterable
from difflib import get_close_matches

from ..._engine import Error
from ..ir import Graph, Layer
from .settings import Settings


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

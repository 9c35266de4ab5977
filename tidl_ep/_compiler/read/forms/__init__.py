"""Gives a graph its plain form: the same computation in float32, and in the standard operators that define the others.

Nodes are placed as ONNX Runtime shows them, since it is those that a provider claims. All that follows (lowering,
calibration, judging) works on the plain form, in which a tensor keeps its name.
"""

from dataclasses import replace

import onnx

from ...graph.ir import FLOAT
from ..assembly import Assembly, constant_value
from ..inference import Declared
from ..source import Node, SourceGraph, UnsupportedError, Value, require
from . import attention, fused, integer  # noqa: F401  (they register their definitions)
from .codes import definition_on_codes
from .dynamic import hidden_values
from .halves import HALF_TYPES, in_float32, widened
from .recipe import DEFINITIONS, MICROSOFT, Definition, Names, Recipe

__all__ = ["DEFINITIONS", "add_plain_form"]


def add_plain_form(graph: SourceGraph, opsets: dict[str, int]) -> None:
    """A graph that is plain already is left as it is."""
    values = list(dict.fromkeys([*graph.inputs, *graph.outputs, *(v for n in graph.nodes for v in n.reads + n.writes)]))
    has_halves = any(value.dtype in HALF_TYPES for value in values)
    if not has_halves and not any((node.domain, node.op_type) in DEFINITIONS for node in graph.nodes):
        return
    kept: set[Node] = set()
    while True:
        hidden = hidden_values(graph, kept)
        for value in values:
            value.is_hidden, value.twin = value in hidden, None if value.producer else _source_twin(value)
        graph.twin = _assembled(graph, values, opsets, kept)
        # A node without a definition needs its inputs as they are.
        stuck = {node for node in graph.nodes if node.obstacle and hidden.intersection(node.reads + node.writes)}
        if not stuck:
            return
        kept |= stuck


def _assembled(graph: SourceGraph, values: list[Value], opsets: dict[str, int], kept: set[Node]) -> SourceGraph:
    sources = {value.name: value.twin for value in values if value.twin}
    declared = {value.name: _declaration(value) for value in values if not value.is_hidden}
    assembly = Assembly(sources, declared, {MICROSOFT: 1} | opsets)
    names = Names(value.name for value in values)
    for node in graph.nodes:
        node.obstacle = node.obstacle if node in kept else None
        _add_parts(assembly, node, Recipe(node, opsets.get("", 1), names), declared)
    return assembly.finish([value.plain for value in graph.inputs], [value.name for value in graph.outputs])


def _declaration(value: Value) -> Declared:
    return FLOAT if value.dtype in HALF_TYPES else value.dtype, value.known_shape


def _source_twin(value: Value) -> Value:
    if value.constant is not None:
        return constant_value(value.name, widened(value.constant))
    return replace(value, dtype=_declaration(value)[0], factored_shape=None, consumers=[], is_output=False)


def _add_parts(assembly: Assembly, node: Node, recipe: Recipe, declared: dict[str, Declared]) -> None:
    view = replace(node, inputs=[value and value.plain for value in node.inputs])
    results = [(recipe.new_name("real") if v.is_hidden else v.name) if v else None for v in node.outputs]
    protos = None
    definition = DEFINITIONS.get((node.domain, node.op_type)) or definition_on_codes(view)
    if definition and not node.is_folded and not node.obstacle:
        try:
            protos = _defined(definition, recipe, view, results)
        except UnsupportedError as error:
            node.obstacle = error
    if protos is None:
        protos = in_float32(recipe, node, results, declared)
    assembly.values |= {name: constant_value(name, array) for name, array in recipe.constants.items()}
    known = {value.name: widened(value.constant) for value in node.writes if value.constant is not None}
    node.parts = [assembly.add(proto, len(assembly.nodes), lambda _: node.bodies, known) for proto in protos]
    for value, name in zip(node.outputs, results, strict=True):
        if value and name and name in assembly.values:
            _pair(value, assembly.values[name])


def _defined(definition: Definition, recipe: Recipe, node: Node, names: list[str | None]) -> list[onnx.NodeProto]:
    try:
        found = definition(recipe, node)
    except (ValueError, IndexError) as error:  # from NumPy
        raise UnsupportedError(f"its inputs and attributes do not fit together: {error}", "correct the model") from None
    terms = [*(found if isinstance(found, list) else [found]), *[None] * len(names)]
    for value, term in zip(node.outputs, terms, strict=False):
        require(term is not None or not (value and value.is_used), f"its output '{value and value.name}' is used")
    return recipe.finish({name: term for name, term in zip(names, terms, strict=False) if name and term is not None})


def _pair(value: Value, twin: Value) -> None:
    """More may be known of the twin, since ONNX infers nothing for ONNX Runtime's own operators."""
    value.twin = twin
    value.known_shape = value.known_shape if twin.known_shape is None else twin.known_shape
    value.dtype = twin.dtype if value.dtype is None else value.dtype
    if value.constant is None and twin.constant is not None and not value.is_hidden:
        value.constant = twin.constant.astype(value.dtype)
    node = value.producer
    if node and node.known_type in ("Cast", "CastLike") and value.dtype in HALF_TYPES and not twin.from_shapes:
        twin.exact &= node.input().dtype in (value.dtype, bool, "uint8", "int8")  # the twin is not rounded

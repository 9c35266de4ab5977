"""Looks back through the graph for operators that a model spells out. Each element-wise layer is still one node."""

from ..graph.ir import Layer, Step, Tensor
from .affine import Term
from .editor import Editor


def producer_of(editor: Editor, term: Term, kind: str) -> Layer | None:
    """Not of a tensor whose rounding the model prescribes, which no rewrite may skip."""
    layer = editor.producer(term) if isinstance(term, Tensor) and not term.prescribed else None
    return layer if layer and layer.kind == kind else None


def arguments_of(editor: Editor, term: Term, op: str) -> tuple[Term, ...]:
    """Those of the step that computes the term, or none if it is not that operation."""
    layer = producer_of(editor, term, "elementwise")
    last = layer.function if layer else term
    return last.arguments if isinstance(last, Step) and last.op == op else ()

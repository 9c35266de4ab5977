"""The equation of an Einsum node."""

import re
import string

from .source import Node, require

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"


def parse_equation(node: Node) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with digits for the axes of an ellipsis."""
    equation = node.attributes.get("equation", "").replace(" ", "")
    malformed = f"its equation '{equation}' does not fit its operands"
    left, arrow, right = equation.partition("->")
    require(re.fullmatch(f"{_TERM}(,{_TERM})*(->{_TERM})?", equation), malformed)
    require(left.count(",") + 1 == len(node.reads), malformed)
    terms, longest = [], ""
    for term, value in zip(left.split(","), node.reads, strict=True):
        digits = string.digits[: value.rank - len(term.replace("...", ""))][::-1]
        terms.append(term.replace("...", digits))
        require(len(terms[-1]) == value.rank, malformed)
        longest = max(longest, digits, key=len)
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    wanted = right.replace("...", longest)
    require(len(set(wanted)) == len(wanted) and set(wanted) <= set("".join(terms)), malformed)
    return terms, wanted


def letter_sizes(node: Node, terms: list[str]) -> dict[str, int | None]:
    """An axis of size 1 is broadcast to the others with its letter."""
    sizes: dict[str, int | None] = {}
    for term, value in zip(terms, node.reads, strict=True):
        for letter, size in zip(term, value.shape, strict=True):
            if letter not in sizes or (size != 1 and sizes[letter] in (1, None)):
                sizes[letter] = size
    return sizes

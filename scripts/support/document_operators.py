"""Rewrites the table in docs/operators.md from the lowerings' docstrings."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

from tidl_ep._compiler.lower.ops import LOWERINGS
from tidl_ep._compiler.read.forms import DEFINITIONS

PAGE = Path(__file__).resolve().parents[2] / "docs" / "operators.md"
HEADER = "| Operators | Supported forms |\n|---|---|\n"


def table() -> str:
    names = defaultdict(list)
    for (domain, op_type), lowering in sorted([*LOWERINGS.items(), *DEFINITIONS.items()], key=lambda item: item[0]):
        names[lowering].append(f"{domain}.{op_type}" if domain else op_type)
    rows = ((", ".join(names[lowering]), " ".join((inspect.getdoc(lowering) or "").split())) for lowering in names)
    return HEADER + "".join(f"| {operators} | {forms} |\n" for operators, forms in rows)


def current_page() -> str:
    return re.sub(re.escape(HEADER) + r"(\|.*\n)*", lambda _: table(), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())

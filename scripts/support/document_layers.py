"""Writes the table of layers at the end of docs/format.md, from the engine's declarations."""

from pathlib import Path

from tidl_ep._compiler.graph.schema import KINDS, Attribute, Trait

PAGE = Path(__file__).resolve().parents[2] / "docs" / "format.md"
HEAD = "<!-- Written by scripts/support/document_layers.py. -->\n\n| Kind | Inputs | Attributes |\n|---|---|---|\n"
TYPES = {"real": "float32", "reals": "float32", "text": "text"}


def describe(attribute: Attribute) -> str:
    details = "; ".join(filter(None, [TYPES.get(attribute.holds), attribute.note]))
    text = f"`{attribute.name}`" + (f" ({details})" if details else "")
    return f"[{text}]" if attribute.optional else text


def render() -> str:
    rows = (
        f"| `{name}`{' ƒ' * (Trait.TAKES_FUNCTION in kind.traits)} | {kind.inputs} | "
        f"{', '.join(map(describe, kind.attributes))} |\n"
        for name, kind in KINDS.items()
    )
    return PAGE.read_text().partition(HEAD)[0] + HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(render())

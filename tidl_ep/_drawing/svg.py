"""Boxes and edges as one SVG element, which stands alone or inside a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from .layout import BOX_HEIGHT, BOX_WIDTH, lay_out

GREY, WHITE = "#d5d8dd", "#ffffff"
_PALETTE = ("#b9d7f7", "#bfe6c3", "#f9dfa6", "#dcc9f2", "#b3e5e2", "#f7c9d9", "#dfe8a8", "#f6cdb0")
_LINE_CHARACTERS = 25


@dataclass(frozen=True)
class Box:
    title: str
    subtitle: str
    fill: str
    details: Sequence[str]  # shown on hover
    sources: Sequence[int] = ()  # the earlier boxes that it reads


def colour(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def printable(text: str) -> str:
    """Spell out what would steer a terminal, reorder a line or be illegal in XML."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def draw(boxes: Sequence[Box]) -> str:
    layout = lay_out([box.sources for box in boxes])
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{layout.width}" height="{layout.height}"'
        f' viewBox="0 0 {layout.width} {layout.height}" font-family="monospace" font-size="10.5" text-anchor="middle">',
        '<g fill="none" stroke="#7b8494">',
        *(f'<path d="{edge.path}" data-ends="{edge.source} {edge.target}"/>' for edge in layout.edges),
        "</g>",
    ]
    for index, (box, (x, y)) in enumerate(zip(boxes, layout.corners, strict=True)):
        details = "\n".join(escape(printable(line)) for line in box.details)
        lines.append(
            f'<g data-box="{index}" transform="translate({x} {y})"><title>{details}</title>'
            f'<rect width="{BOX_WIDTH}" height="{BOX_HEIGHT}" rx="5" fill="{box.fill}" stroke="#596273"/>'
            f'<text x="{BOX_WIDTH // 2}" y="15" font-weight="bold">{_fitted(box.title)}</text>'
            f'<text x="{BOX_WIDTH // 2}" y="29">{_fitted(box.subtitle)}</text></g>'
        )
    return "\n".join([*lines, "</svg>\n"])


def _fitted(text: str) -> str:
    """The end of a long name tells more than its start."""
    text = printable(text)
    return escape(text if len(text) <= _LINE_CHARACTERS else "…" + text[1 - _LINE_CHARACTERS :])

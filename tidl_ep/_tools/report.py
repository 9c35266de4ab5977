"""One self-contained HTML page for the result of check, compare or inspect."""

import base64
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from .._compiler.pictures import placement_picture
from .._drawing.svg import GREY, colour, printable
from .._files import write_file
from . import views
from .comparison import Comparison
from .inspection import Inspection
from .placement import Placement
from .sessions import FilePath

_TEMPLATES = Path(__file__).with_name("templates")
_HISTOGRAM_HEIGHT = 24


@dataclass(frozen=True)
class _Point:
    name: str
    value: float
    own_value: float | None = None


@dataclass(frozen=True)
class _Chart:
    """A value for each layer or node, in the network's order."""

    title: str
    unit: str
    points: list[_Point]
    ticks: list[float]
    target: float | None = None


def write_report(result: Placement | Comparison | Inspection, path: FilePath, title: str = "") -> None:
    if isinstance(result, Comparison):
        command, view, placement = "compare", views.of_comparison(result), result.placement
        chart = _error_chart(result)
    elif isinstance(result, Inspection):
        command, view, placement = "inspect", views.of_inspection(result), result.placement
        chart = _work_chart([(layer.tensor, layer.multiply_accumulates or 0) for layer in result.layers])
    else:
        command, view, placement = "check", views.of_placement(result), result
        chart = _work_chart([(node.name, node.multiply_accumulates) for node in result.nodes])
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": printable, "outline": _outline}
    script = (_TEMPLATES / "report.js").read_text("utf-8")
    legend = [(f"subgraph {index}", colour(index)) for index in range(min(placement.subgraphs, 8))]
    page = environment.get_template("report.html").render(
        command=command,
        title=title,
        summary=view.summary,
        tables=sorted((table for table in view.tables if table.rows), key=lambda table: len(table.rows)),
        chart=chart,
        graph=placement_picture(placement.nodes),
        legend=[*legend, ("CPU", GREY)],
        box_names=[list(map(printable, (node.name, *node.outputs))) for node in placement.nodes],
        style=(_TEMPLATES / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_file(Path(path), page.encode())


def _error_chart(result: Comparison) -> _Chart:
    points = [_Point(layer.tensor, layer.db, layer.own_db) for layer in result.layers]
    values = [result.target_db, *(min(max(db, -20), 100) for layer in result.layers for db in (layer.db, layer.own_db))]
    ticks = range(20 * math.floor(min(0, *values) / 20), int(max(values)) + 20, 20)
    return _Chart("Signal to noise along the network", "dB", points, list(ticks), result.target_db)


def _work_chart(work: Sequence[tuple[str, int]]) -> _Chart:
    total = sum(count for _, count in work)
    points = [_Point(name, 100 * count / total) for name, count in work if count]
    largest = max((point.value for point in points), default=1)
    unit = 10 ** math.floor(math.log10(largest))
    top = math.ceil(largest / unit) * unit
    return _Chart("Work along the network", "% of the multiply-accumulates", points, [0, top / 2, top])


def _outline(counts: Sequence[int], others: Sequence[int]) -> str:
    """A histogram as an SVG path. Heights are square roots, so that the tails show."""
    tallest = max(1, *counts, *others)
    steps = (f"V{_HISTOGRAM_HEIGHT * (1 - math.sqrt(count / tallest)):.0f}h4" for count in counts)
    return f"M0 {_HISTOGRAM_HEIGHT}{''.join(steps)}V{_HISTOGRAM_HEIGHT}"

"""One self-contained HTML page for a command's result."""

import base64
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from pathlib import Path

import jinja2

from ..._compiler.write.pictures import placement_picture
from ..._compiler.write.record import NodePlace
from ..._drawing.svg import GREY, colour, printable
from ..._files import Error, write_file
from ..sessions import FilePath
from ..views import View

_TEMPLATES = Path(__file__).parent
_HISTOGRAM_HEIGHT = 24


@dataclass(frozen=True)
class Point:
    name: str
    value: float
    own_value: float | None = None


@dataclass(frozen=True)
class Chart:
    """A value for each layer or node, in the network's order."""

    title: str
    unit: str
    points: list[Point]
    ticks: list[float]
    target: float | None = None


@dataclass(frozen=True)
class Content:
    command: str
    view: View
    nodes: Sequence[NodePlace]
    chart: Chart


@singledispatch
def content_of(result: object) -> Content:
    """A command that has a report registers this for its result."""
    raise Error(f"there is no report for {type(result).__name__}")


def write_report(result: object, path: FilePath, title: str = "") -> None:
    """`result` is that of `check`, `compare` or `inspect`."""
    content = content_of(result)
    view, nodes = content.view, content.nodes
    subgraphs = len({node.subgraph for node in nodes} - {None})
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": printable, "outline": _outline}
    script = (_TEMPLATES / "report.js").read_text("utf-8")
    legend = [(f"subgraph {index}", colour(index)) for index in range(min(subgraphs, 8))]
    page = environment.get_template("report.html").render(
        command=content.command,
        title=title,
        summary=view.summary,
        tables=sorted((table for table in view.tables if table.rows), key=lambda table: len(table.rows)),
        chart=content.chart,
        graph=placement_picture(nodes),
        legend=[*legend, ("CPU", GREY)],
        box_names=[list(map(printable, (node.name, *node.outputs))) for node in nodes],
        style=(_TEMPLATES / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_file(Path(path), page.encode())


def work_chart(work: Sequence[tuple[str, int]]) -> Chart:
    total = sum(count for _, count in work)
    points = [Point(name, 100 * count / total) for name, count in work if count]
    largest = max((point.value for point in points), default=1)
    unit = 10 ** math.floor(math.log10(largest))
    top = math.ceil(largest / unit) * unit
    return Chart("Work along the network", "% of the multiply-accumulates", points, [0, top / 2, top])


def _outline(counts: Sequence[int], others: Sequence[int]) -> str:
    """A histogram as an SVG path. Heights are square roots, so that the tails show."""
    tallest = max(1, *counts, *others)
    steps = (f"V{_HISTOGRAM_HEIGHT * (1 - math.sqrt(count / tallest)):.0f}h4" for count in counts)
    return f"M0 {_HISTOGRAM_HEIGHT}{''.join(steps)}V{_HISTOGRAM_HEIGHT}"

"""One self-contained HTML page for a command's result."""

import base64
import hashlib
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from pathlib import Path

import jinja2
from PIL import Image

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


@dataclass(frozen=True)
class Pair:
    """One frame, in float and compiled."""

    title: str
    captions: tuple[str, str]
    pictures: Sequence[bytes]  # two, or none


@dataclass(frozen=True)
class Gallery:
    command: str
    view: View
    pairs: Sequence[Pair]


@singledispatch
def content_of(result: object) -> Content | Gallery:
    """A command that has a report registers this for its result."""
    raise Error(f"there is no report for {type(result).__name__}")


def write_report(result: object, path: FilePath, title: str = "") -> None:
    """`result` is that of `check`, `compare`, `evaluate` or `inspect`."""
    content = content_of(result)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": printable, "outline": _outline, "base64": _base64}
    environment.globals |= {"title": title, "style": (_TEMPLATES / "report.css").read_text("utf-8")}
    if isinstance(content, Gallery):
        page = environment.get_template("report.frames.html").render(vars(content))
    else:
        page = _network_page(environment, content)
    write_file(Path(path), page.encode())


def as_jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85, subsampling=0)
    return buffer.getvalue()


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _network_page(environment: jinja2.Environment, content: Content) -> str:
    view, nodes = content.view, content.nodes
    subgraphs = len({node.subgraph for node in nodes} - {None})
    script = (_TEMPLATES / "report.js").read_text("utf-8")
    legend = [(f"subgraph {index}", colour(index)) for index in range(min(subgraphs, 8))]
    return environment.get_template("report.html").render(
        command=content.command,
        summary=view.summary,
        tables=sorted((table for table in view.tables if table.rows), key=lambda table: len(table.rows)),
        chart=content.chart,
        graph=placement_picture(nodes),
        legend=[*legend, ("CPU", GREY)],
        box_names=[list(map(printable, (node.name, *node.outputs))) for node in nodes],
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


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

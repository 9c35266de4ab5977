"""Where each node of a model runs."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from typer import Option, Typer

from ..._compiler.write.record import NodePlace
from ..._files import Error
from ..._importers.formats import read_model
from ..._plugin import COMPILATION_PROVIDER
from .. import flags, terminal
from ..output_files import files_read, refuse_overwriting
from ..report.page import Content, content_of, work_chart, write_report
from ..sessions import FilePath, Runtime, Session, canonical_options, session_options
from ..views import Table, View, abridged, counted


@dataclass(frozen=True)
class Placement:
    subgraphs: int
    cpu_nodes: int
    offloaded_share: float | None  # of the multiply-accumulates; None if there are none. An open size counts as 1.
    nodes: list[NodePlace]

    @classmethod
    def of(cls, nodes: Sequence[NodePlace]) -> Self:
        offloaded = [node for node in nodes if node.subgraph is not None]
        part, whole = (sum(node.multiply_accumulates for node in some) for some in (offloaded, nodes))
        subgraphs = len({node.subgraph for node in offloaded})
        return cls(subgraphs, len(nodes) - len(offloaded), part / whole if whole else None, list(nodes))


def check(model: FilePath, *, options: Mapping[str, object] | None = None, runtime: Runtime = Runtime()) -> Placement:
    """What a compilation with these options would offload. It needs no data, and writes nothing."""
    from ..._compiler.session import partitions_observed  # commands that only run a model need no compiler

    read_model(Path(model), weights=False)  # for its plainer errors
    with tempfile.TemporaryDirectory() as scratch, partitions_observed() as nodes:
        settings = canonical_options(options) | {"artifacts_folder": scratch}
        Session(model, session_options(runtime), COMPILATION_PROVIDER, **settings).settle()
    return Placement.of(nodes)


def _view(placement: Placement) -> View:
    def row(node: NodePlace) -> list[str]:
        place = "CPU" if node.subgraph is None else f"subgraph {node.subgraph}"
        return [node.name, node.op_type, place, abridged(node.multiply_accumulates)]

    on_cpu = [index for index, node in enumerate(placement.nodes) if node.subgraph is None]
    nodes = Table("Nodes", ["Node", "Operator", "Place"], ["MACs"], list(map(row, placement.nodes)), on_cpu)
    return View([nodes, cpu_table(placement)], [placement_sentence(placement)])


def cpu_table(placement: Placement) -> Table:
    rows = [[node.name, node.op_type, node.reason, node.remedy] for node in placement.nodes if node.subgraph is None]
    return Table("Left on the CPU provider", ["Node", "Operator", "Reason", "Remedy"], [], rows)


def placement_sentence(placement: Placement) -> str:
    total, share = len(placement.nodes), placement.offloaded_share
    if share is not None and share < 1:
        share = min(share, 0.999)  # which must not be rounded up to all
    work = "" if share is None else f", with {share:.1%} of the multiply-accumulates"
    where = counted(placement.subgraphs, "subgraph")
    return f"{total - placement.cpu_nodes} of {counted(total, 'node')} are offloaded in {where}{work}."


@content_of.register
def _report(result: Placement) -> Content:
    chart = work_chart([(node.name, node.multiply_accumulates) for node in result.nodes])
    return Content("check", _view(result), result.nodes, chart)


cli = Typer()


@cli.command("check")
def _command(
    model: flags.Model,
    strict: Annotated[bool, Option("--strict", help="Fail if any node stays on the CPU provider.")] = False,
    option: flags.Options = None,
    custom_ops: flags.CustomOps = None,
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """Say where each node would run, and why. It needs no data."""
    refuse_overwriting(html, files_read(model))
    result = check(model, options=flags.pairs("--option", option), runtime=Runtime(1, custom_ops or ()))
    terminal.show_result(result, _view(result), as_json)
    if html:
        write_report(result, html, model.name)
    if strict and result.cpu_nodes:
        raise Error(f"{result.cpu_nodes} of {len(result.nodes)} nodes stay on the CPU provider")

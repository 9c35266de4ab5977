"""Each result as sentences and tables, which the terminal and the HTML report both show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from .._compiler.record import EXACT_DB, Figure, NodePlace
from .benchmark import Benchmark
from .comparison import Comparison
from .importing import Import
from .inspection import Inspection, LayerFacts
from .noise import Histogram
from .placement import Placement
from .postprocess import Classes
from .workflow import Compilation


@dataclass(frozen=True)
class Table:
    title: str
    text_columns: list[str]
    number_columns: list[str]
    rows: list[list[str]]
    marked_rows: Sequence[int] = ()
    histograms: Sequence[Histogram | None] = ()  # one for each row, in the report only
    histogram_title: str = ""

    def trimmed(self) -> Self:
        """Without the columns of numbers that are empty throughout."""
        first = len(self.text_columns)
        kept = [index for index in range(len(self.number_columns)) if any(row[first + index] for row in self.rows)]
        rows = [row[:first] + [row[first + index] for index in kept] for row in self.rows]
        return replace(self, number_columns=[self.number_columns[index] for index in kept], rows=rows)


@dataclass(frozen=True)
class Command:
    """Text to paste, which must not be wrapped."""

    text: str


@dataclass(frozen=True)
class View:
    tables: list[Table] = field(default_factory=list)
    summary: list[str | Command] = field(default_factory=list)


def of_placement(placement: Placement) -> View:
    def row(node: NodePlace) -> list[str]:
        place = "CPU" if node.subgraph is None else f"subgraph {node.subgraph}"
        return [node.name, node.op_type, place, _amount(node.multiply_accumulates)]

    on_cpu = [index for index, node in enumerate(placement.nodes) if node.subgraph is None]
    nodes = Table("Nodes", ["Node", "Operator", "Place"], ["MACs"], list(map(row, placement.nodes)), on_cpu)
    return View([nodes, _cpu_table(placement)], [_placement_sentence(placement)])


def of_compilation(result: Compilation) -> View:
    accuracy = result.accuracy
    assert accuracy is not None

    def amount(figure: Figure | None) -> str:
        return "" if figure is None else _db(figure.db) if figure.agreement is None else f"{figure.agreement:.2%}"

    parts = [accuracy.worst_part(figure) for figure in accuracy.outputs]
    frames = f"with {_counted(accuracy.held_out, 'frame')} held out" if accuracy.held_out else "on calibration frames"
    noise = Table(
        f"Against float, {frames}; `tidl-ep compare` measures others",
        ["Output"],
        ["dB or agreement", "Worst part"],
        [[figure.output, amount(figure), amount(part)] for figure, part in zip(accuracy.outputs, parts, strict=True)],
    )
    sentences = [_placement_sentence(result.placement)]
    if accuracy.target_db and accuracy.figures:
        met = all(figure.db >= figure.wanted(accuracy.target_db) for figure in accuracy.figures)
        cost = f"{accuracy.time_factor:.2f} times the modelled time of the default choice"
        sentences.append(f"The target of {accuracy.target_db:g} dB is {'met' if met else 'missed'}, at {cost}.")
    sentences.append(f"Calibrated on {_counted(result.frames, 'frame')}, and wrote {result.artifacts}.")
    return View([_cpu_table(result.placement), noise], [*sentences])


def of_comparison(result: Comparison) -> View:
    layers = Table(
        "Layers",
        ["Tensor", "Kind", "Type"],
        ["dB", "Own dB", "Max error", "Clipped"],
        [
            [x.tensor, x.kind, x.stored_type, _db(x.db), _db(x.own_db), f"{x.largest_error:.3g}", f"{x.clipped:.2%}"]
            for x in result.layers
        ],
        [index for index, layer in enumerate(result.layers) if layer.tensor == result.loss_starts],
        [layer.histogram for layer in result.layers],
        "Values (line: float)",
    )
    rows = [
        [
            output.name,
            _db(output.db),
            "" if output.largest_error is None else f"{output.largest_error:.3g}",
            "" if output.equal is None else f"{output.equal:.2%}",
            str(output.other_shape or ""),
        ]
        for output in result.outputs
    ]
    outputs = Table("Outputs", ["Output"], ["dB", "Max error", "Equal", "Frames not comparable"], rows).trimmed()
    return View([layers, outputs], _verdict(result))


def _verdict(result: Comparison) -> list[str | Command]:
    target = f"{result.target_db:g} dB on {_counted(result.frames, 'frame')}"
    if not result.layers:
        return ["No layer with a real-valued result is offloaded."]
    if result.loss_starts is None:
        if any(output.other_shape for output in result.outputs):
            return [f"Outputs reach {target} where their shapes are those of float; judge the rest by the layers."]
        return [f"Every output reaches {target}."]
    ranked = sorted(result.layers, key=lambda x: x.own_db)[:3]
    noisiest = ", ".join(f"'{x.tensor}' ({x.own_db:.1f} dB)" for x in ranked if x.own_db < EXACT_DB) or "none"
    nodes = next(layer.nodes for layer in result.layers if layer.tensor == result.loss_starts)
    lines: list[str | Command] = [
        f"An output is below {target}. The loss starts at '{result.loss_starts}' ({', '.join(nodes) or 'an input'}).",
        f"The noisiest layers on their own: {noisiest}.",
    ]
    for remedy in result.remedies or ():
        gain = f"from {_db(remedy.db_before)} to {_db(remedy.db_after)} dB"
        lines.append(f"A trial went {gain}: {remedy.description}.{' Add to `tidl-ep compile`:' * bool(remedy.flags)}")
        lines += [Command(remedy.flags)] if remedy.flags else []
    if result.remedies == []:
        lines.append("No trial was better. Calibrate on more frames, or name the noisiest in deny_list:layer_name.")
    return lines


def of_inspection(result: Inspection) -> View:
    def row(layer: LayerFacts) -> list[str]:
        scales = "..".join(dict.fromkeys(f"{pick(layer.scales):.2g}" for pick in (min, max))) if layer.scales else ""
        shape = "x".join("?" if size is None else str(size) for size in layer.shape)
        figures = layer.multiply_accumulates, layer.weight_bytes, layer.traffic_bytes
        bits = str(layer.weight_bits or "")
        return [layer.tensor, layer.kind, shape, layer.stored_type, scales, bits, *map(_amount, figures)]

    layers = Table(
        "Layers",
        ["Tensor", "Kind", "Shape", "Type", "Scale"],
        ["Weight bits", "MACs", "Weight bytes", "Traffic bytes"],
        list(map(row, result.layers)),
        histograms=[layer.histogram for layer in result.layers],
        histogram_title="Weight codes",
    )
    options = Table("Options", ["Option", "Value"], [], [list(item) for item in result.options.items()])
    summary: list[str | Command] = [
        f"Compiled by tidl-ep {result.version} with ONNX Runtime {result.onnxruntime_version}, "
        f"on {_counted(result.calibration_frames, 'frame')}.",
        _placement_sentence(result.placement),
        f"{_counted(len(result.layers), 'layer')}, with {_amount(result.weight_bytes) or 0} bytes of weights.",
    ]
    if result.arena_bytes is not None:
        figures = result.multiply_accumulates, result.arena_bytes, result.traffic_bytes
        work, arena, traffic = (_amount(figure) or "0" for figure in figures)
        summary.append(f"One run: {work} multiply-accumulates, an arena of {arena} bytes, traffic of {traffic} bytes.")
    return View([layers, options], summary)


def of_benchmark(result: Benchmark) -> View:
    total, rows = sum(layer.least_ms for layer in result.layers) or 1, []
    for layer in result.layers:
        rate = layer.multiply_accumulates / layer.least_ms / 1e6 if layer.least_ms else 0
        figures = f"{layer.least_ms:.3f}", f"{layer.least_ms / total:.1%}", f"{rate:.1f}" if rate else ""
        rows.append([layer.tensor, layer.kind, layer.method, *figures])
    providers = {"TIDLExecutionProvider": result.offloaded, "CPUExecutionProvider (float)": result.cpu_provider}
    times = [[name, f"{latency.median_ms:.3f}", f"{latency.least_ms:.3f}"] for name, latency in providers.items()]
    ratio = result.cpu_provider.median_ms / result.offloaded.median_ms
    method = f"{_counted(result.runs, 'run')} on {_counted(result.threads, 'thread')}"
    return View(
        [
            Table("Layers", ["Tensor", "Kind", "Method"], ["Least ms", "Share", "GMAC/s"], rows),
            Table("The whole model", ["Provider"], ["Median ms", "Least ms"], times),
        ],
        [f"{ratio:.2f} times the CPU provider's speed, in {method}."],
    )


def of_classes(results: Sequence[Classes]) -> View:
    rows = []
    for result in results:
        ranking = "  ".join(
            f"{index} ({score:.3g})" for index, score in zip(result.classes, result.scores, strict=True)
        )
        rows.append([result.frame, "" if result.label is None else str(result.label), ranking])
    view = View([Table("Top classes", ["Frame", "Label", "Class (score)"], [], rows)])
    if labelled := [result for result in results if result.label is not None]:
        counts = dict.fromkeys((1, len(labelled[0].classes)))
        hits = (f"top-{k} {sum(result.label in result.classes[:k] for result in labelled)}" for k in counts)
        view.summary.append(f"Right, of {_counted(len(labelled), 'labelled image')}: {', '.join(hits)}.")
    return view


def of_run(
    classes: Sequence[Classes], output: Path | None, arrays: Mapping[str, Sequence[int]], overlays: Sequence[Path]
) -> View:
    view = of_classes(classes)
    if output:
        rows = [[name, "x".join(map(str, shape))] for name, shape in arrays.items()]
        view.tables.append(Table("Arrays", ["Name", "Shape"], [], rows))
        view.summary.append(f"Wrote {output}.")
    if overlays:
        view.summary.append(f"Wrote {_counted(len(overlays), 'overlay')} into {overlays[0].parent}.")
    return view


def of_import(result: Import) -> View:
    classes = of_classes(result.classes)
    written = [result.model, result.artifacts, *result.files, *filter(None, [result.traces])]
    return View(
        [_cpu_table(result.placement), *classes.tables, Table("Written", ["Path"], [], [[str(p)] for p in written])],
        [
            _placement_sentence(result.placement),
            f"Calibrated on {_counted(result.frames, 'frame')}. The prepared model has {', '.join(result.inputs)}.",
            *classes.summary,
            "To run it:",
            Command(result.run_command),
        ],
    )


def _cpu_table(placement: Placement) -> Table:
    rows = [[node.name, node.op_type, node.reason, node.remedy] for node in placement.nodes if node.subgraph is None]
    return Table("Left on the CPU provider", ["Node", "Operator", "Reason", "Remedy"], [], rows)


def _placement_sentence(placement: Placement) -> str:
    total, share = len(placement.nodes), placement.offloaded_share
    if share is not None and share < 1:
        share = min(share, 0.999)  # which must not be rounded up to all
    work = "" if share is None else f", with {share:.1%} of the multiply-accumulates"
    where = _counted(placement.subgraphs, "subgraph")
    return f"{total - placement.cpu_nodes} of {_counted(total, 'node')} are offloaded in {where}{work}."


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _db(value: float | None) -> str:
    return "" if value is None else "exact" if value >= EXACT_DB else f"{value:.1f}"


def _amount(value: int | None) -> str:
    for unit, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if value and value >= unit:
            return f"{value / unit:.1f}{suffix}"
    return str(value or "")

"""The files of tempDir. The text files have the forms that users' parsers know from TI's tools."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ..graph.engine import Executable
from ..graph.ir import Graph, Shape, Tensor
from .artifacts import TEMP_DIR, Artifacts, network_name
from .metadata import data_ids
from .pictures import network_picture, placement_picture
from .record import NodePlace

_NET_LOG_COLUMNS = "Num|TIDL Layer Name|Out Data Name|Group|#Ins|#Outs|Inbuf Ids|Outbuf Id|In NCHW|Out NCHW|MACS"


def temp_files(artifacts: Artifacts, frames: Sequence[Sequence[np.ndarray] | None]) -> dict[str, bytes]:
    """`frames` has one frame for each subgraph, which settles its sizes, or None if calibration never reached it."""
    texts = {"graphvizInfo.txt": _placement(artifacts.record.nodes)}
    texts["runtimes_visualization.svg"] = placement_picture(artifacts.record.nodes)
    for index, (graph, frame) in enumerate(zip(artifacts.subgraphs, frames, strict=True)):
        texts[f"{network_name(index)}.layer_info.txt"] = _layer_info(graph)
        texts[f"{network_name(index)}_netLog.txt"] = _net_log(graph, frame)
        texts[f"{network_name(index)}.svg"] = network_picture(graph)
    return {f"{TEMP_DIR}/{name}": text.encode(errors="replace") for name, text in texts.items()}


def _word(name: str) -> str:
    """The parsers split at spaces and vertical bars."""
    return re.sub(r"[\s|\x00-\x1f\x7f]", "_", name)


def _lines(rows: Iterable[str]) -> str:
    return "".join(f"{row}\n" for row in rows)


def _placement(nodes: Sequence[NodePlace]) -> str:
    def verdict(node: NodePlace) -> str:
        if node.subgraph is not None:
            return f"SUPPORTED: in subgraph_{node.subgraph}"
        return " ".join(f"UNSUPPORTED: {node.reason}; remedy: {node.remedy}".split())

    return _lines(
        f"{index} {_word(node.name)} {_word(node.op_type)} outputs {','.join(map(_word, node.outputs))} "
        f"diagInfo {verdict(node)}"
        for index, node in enumerate(nodes)
    )


def _layer_info(graph: Graph) -> str:
    """Each ONNX tensor that a layer writes, once: of its copies in other layouts and formats, the last."""
    inputs = {tensor.onnx_name for tensor in graph.inputs}
    numbers = {
        t.onnx_name: number for t, number in data_ids(graph).items() if t.onnx_name and t.onnx_name not in inputs
    }
    return _lines(f"{numbers[name]} {numbers[name]} {_word(name)}" for name in sorted(numbers, key=numbers.__getitem__))


def _net_log(graph: Graph, frame: Sequence[np.ndarray] | None) -> str:
    ids = data_ids(graph)
    shapes: dict[Tensor, Shape] = {tensor: tensor.shape for tensor in graph.tensors()}
    work = [0] * len(graph.layers)
    if frame is not None:
        executable = Executable(graph)
        shapes.update(executable.shapes(frame))
        work = [profile.multiply_accumulates for profile in executable.profile(frame, repeats=1)]

    def sizes(tensor: Tensor) -> str:
        axes = tensor.layout or range(len(shapes[tensor]))
        in_onnx_order = [size or 0 for _, size in sorted(zip(axes, shapes[tensor], strict=False))]
        return " ".join(map(str, [1] * (4 - len(in_onnx_order)) + in_onnx_order))

    rows = [_NET_LOG_COLUMNS.split("|")]
    for layer, count in zip(graph.layers, work, strict=True):
        inputs, output = [tensor for tensor in layer.reads if tensor in ids], layer.outputs[0]
        names = [ids[output], layer.kind, _word(output.onnx_name or output.name), 0, len(inputs), len(layer.outputs)]
        wiring = [" ".join(str(ids[tensor]) for tensor in inputs), ids[output], sizes((inputs or [output])[0])]
        rows.append([str(cell) for cell in (*names, *wiring, sizes(output), count)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = ("".join(f"{cell:<{width}} |" for cell, width in zip(row, widths, strict=True)) for row in rows)
    rule = "-" * max(len(header), 200)
    total = f"Total Giga Macs : {sum(work) / 1e9:.4f}"
    return _lines([f"Num of Layer Detected : {len(body)}", rule, header, rule, *body, rule, total, rule])

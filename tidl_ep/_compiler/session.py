"""A compilation session, as csrc/provider/compilation.cc drives it: open, partition, start, then one run per frame."""

import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from .._bridge import VERSION, Argument, Log
from .._engine import Error
from . import key_values
from .artifacts import Artifacts, Region, inference_files, note_progress, write_files
from .calibration import Calibration, Frame
from .ir import Graph
from .listings import temp_files
from .model_files import ModelFiles
from .options import Options
from .partition import Partition, Refusal, Rules, main_reason, partition
from .progress import progress_bar
from .quantize import Settings, check_names, quantize
from .reader import read_graph
from .record import NodePlace, Record
from .source import SourceGraph

_POOR_DB = 10.0
_LOCATIONS = {"artifacts_folder", "trace_folder", "advanced_options:log_file_name", "tidl_tools_path"}
_FLOAT_WANTED = Refusal("tensor_bits is 32", "set tensor_bits to 8 or 16")

_sessions: dict[int, "Session"] = {}
_observer: ContextVar[list[NodePlace] | None] = ContextVar("observer", default=None)


@contextmanager
def partitions_observed() -> Iterator[list[NodePlace]]:
    """Collects the nodes of compilation sessions that are opened only to learn their places."""
    nodes: list[NodePlace] = []
    token = _observer.set(nodes)
    try:
        yield nodes
    finally:
        _observer.reset(token)


def respond(session: int, verb: str, arguments: list[Any], log: Log) -> Sequence[Argument]:
    try:
        match verb:
            case "open":
                folder, model, verbose, *pairs = map(os.fsdecode, arguments)
                given = dict(zip(pairs[::2], pairs[1::2], strict=True))
                _sessions[session] = Session(Path(folder), Path(model) if model else None, given, bool(verbose))
            case "partition":
                return _sessions[session].partition(arguments[0])
            case "start":
                return [_sessions[session].start(arguments, log).encode()]
            case "run":
                return _sessions[session].run(int(arguments[0]), arguments[1:])
            case "end_run":
                _sessions[session].end_run(log)
            case "close":
                _sessions.pop(session).close(log)
    except MemoryError as error:
        raise Error("compiling ran out of memory; use fewer or smaller calibration frames") from error
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError) as error:
        # Only text passes through ONNX Runtime, and a report needs the place.
        raise Error(f"the compiler has a fault; please report it.\n{traceback.format_exc()}") from error
    return []


class Session:
    def __init__(self, folder: Path, model: Path | None, given: dict[str, str], verbose: bool) -> None:
        self._folder, self._verbose = folder.absolute(), verbose
        self._options = Options.parse(given)
        self._recorded_options = {key: value for key, value in given.items() if key not in _LOCATIONS}
        self._settings = Settings.from_options(self._options)
        self._model_files = ModelFiles.read(model) if model else ModelFiles()
        self._proposal: tuple[onnx.ModelProto, SourceGraph, Partition] | None = None
        self._nodes: list[NodePlace] = []
        self._regions: list[Region] = []
        self._calibrations: list[Calibration] = []
        self._this_run: dict[int, Frame] = {}
        self._frames = 0
        self._unwritten: tuple[Record, dict[str, bytes]] | None = None
        self._owes_artifacts = False

    def partition(self, serialized: bytes) -> list[bytes]:
        """Each group's boundary. ONNX Runtime may inline functions and ask again."""
        model = onnx.load_model_from_string(serialized)
        graph = read_graph(model)
        placement = self._place(graph)
        self._proposal = model, graph, placement
        return [
            key_values.encode({"inputs": [v.name for v in g.inputs], "outputs": [v.name for v in g.outputs]}).encode()
            for g in placement.groups
        ]

    def start(self, descriptions: list[bytes], log: Log) -> str:
        """The latest partition stands. Returns the commonest reason why a node stays on the CPU."""
        assert self._proposal is not None
        (model, graph, placement), self._proposal = self._proposal, None
        self._nodes = _places(graph, placement)
        self._check_names(graph, log)
        if placement.groups:
            self._model_files = self._model_files.as_opened(model, log.warn)
        texts = (text.decode() for text in descriptions)
        for group in placement.groups:
            region_hash = next(texts)
            inputs, outputs = ([next(texts).split("\0") for _ in side] for side in (group.inputs, group.outputs))
            self._regions.append(Region(inputs, outputs, region_hash))
            self._calibrations.append(Calibration(group, model))
        if (observed := _observer.get()) is not None:
            observed.extend(self._nodes)
        else:
            note_progress(self._folder, 0, self._options.calibration_frames)
            self._owes_artifacts = True
        return main_reason(placement)

    def run(self, subgraph: int, frame: Frame) -> list[np.ndarray]:
        calibration = self._calibrations[subgraph]
        results = calibration.float_results(frame)
        if self._frames < self._options.calibration_frames:
            calibration.check_frame(frame, results, self._frames + 1)
            self._this_run[subgraph] = frame
        return results

    def end_run(self, log: Log) -> None:
        """A run that failed before it had passed every subgraph does not count."""
        frames, self._this_run = self._this_run, {}
        wanted = self._options.calibration_frames if self._calibrations else 1
        if self._owes_artifacts and self._frames < wanted and len(frames) == len(self._calibrations):
            for index, frame in frames.items():
                self._calibrations[index].add(frame)
            self._frames += 1
            if self._frames < wanted:
                note_progress(self._folder, self._frames, wanted)
        if self._owes_artifacts and self._frames == wanted:
            self._finish(log)

    def close(self, log: Log) -> None:
        if self._owes_artifacts and self._frames < self._options.calibration_frames:
            log.warn(
                f"no artifacts were written to '{self._folder}': calibration stopped after {self._frames} of "
                f"{self._options.calibration_frames} frames (advanced_options:calibration_frames)"
            )

    def _place(self, graph: SourceGraph) -> Partition:
        options = self._options
        rules = Rules(
            denied_types=set(options.deny_list_layer_type),
            denied_names=set(options.deny_list_layer_name),
            allowed_names=set(options.allow_list_layer_name),
            max_subgraphs=options.max_num_subgraphs,
            max_nodes=options.max_num_subgraph_nodes,
            model_names=self._model_files.tensor_names,
        )
        placement = partition(graph, rules)
        if options.tensor_bits == 32:
            return Partition([], dict.fromkeys(graph.nodes, _FLOAT_WANTED), placement.multiply_accumulates)
        # A constant that a CPU node computes is compiled in. So the provider must hash it, and need not pass it.
        groups = [replace(g, inputs=[value for value in g.inputs if value.constant is None]) for g in placement.groups]
        return replace(placement, groups=groups)

    def _check_names(self, graph: SourceGraph, log: Log) -> None:
        files = self._model_files
        shown = {name for node in self._nodes for name in (node.name, *node.outputs[:1])}
        in_file = files.node_names | (files.tensor_names or set())
        tensors = {value.name for node in graph.nodes for value in node.reads + node.writes}
        check_names(self._settings, shown | in_file | tensors)
        lists = {"deny_list": self._options.deny_list_layer_name, "allow_list": self._options.allow_list_layer_name}
        for option, names in lists.items():
            if absent := [name for name in names if name not in shown | in_file]:
                log.warn(f"{option}:layer_name: the model has no node {_some(absent)}")
            if merged := [name for name in names if name in in_file - shown]:
                log.warn(
                    f"{option}:layer_name: ONNX Runtime has merged or removed {_some(merged)}; ORT_DISABLE_ALL keeps it"
                )
        # A list may well be shared by models, so a type that only this one lacks is no mistake.
        types = {node.op_type for node in self._nodes}
        if unknown := [op for op in self._options.deny_list_layer_type if op not in types and not onnx.defs.has(op)]:
            log.warn(f"deny_list:layer_type: neither ONNX nor the model has the operator {_some(unknown)}")

    def _finish(self, log: Log) -> None:
        """If this fails, the next run tries again. If only the writing failed, the work is not repeated."""
        self._unwritten = record, files = self._unwritten or self._build(log)
        write_files(self._folder, files)
        self._unwritten, self._owes_artifacts = None, False
        for calibration in self._calibrations:
            calibration.frames.clear()
        log.note(f"artifacts written to '{self._folder}'")
        for name, decibels in record.signal_to_noise.items():
            line = f"'{name}' has a signal-to-noise ratio of {decibels:.1f} dB against float, on calibration frames"
            if decibels >= _POOR_DB:
                log.note(line)
            else:
                log.warn(f"{line}, which is poor. {_advice(self._options)}")

    def _build(self, log: Log) -> tuple[Record, dict[str, bytes]]:
        graphs = [self._quantize(index, log) for index in range(len(self._calibrations))]
        decibels: dict[str, float] = {}
        for calibration, graph in zip(self._calibrations, graphs, strict=True):
            decibels |= calibration.signal_to_noise(graph)
        record = Record(VERSION, ort.__version__, self._recorded_options, self._frames, self._nodes, decibels)
        artifacts = Artifacts(record, graphs)
        samples = [next(iter(calibration.frames), None) for calibration in self._calibrations]
        return record, inference_files(artifacts, self._regions, self._model_files) | temp_files(artifacts, samples)

    def _quantize(self, index: int, log: Log) -> Graph:
        calibration = self._calibrations[index]
        if not calibration.frames:
            log.warn(f"subgraph {index} got only empty tensors, so it runs in float; calibrate on frames that reach it")
            return calibration.graph
        with progress_bar(f"subgraph {index}", self._verbose) as progress:
            calibration.check_lowering()
            return quantize(calibration.graph, calibration.frames, self._settings, progress)


def _places(graph: SourceGraph, placement: Partition) -> list[NodePlace]:
    subgraphs = {node: index for index, group in enumerate(placement.groups) for node in group.nodes}
    places = []
    for node in graph.nodes:
        why = placement.refusals.get(node, Refusal("", ""))
        inputs = [value.name for value in node.reads if value.producer or value.constant is None]
        outputs, work = [value.name for value in node.writes], placement.multiply_accumulates[node]
        places.append(
            NodePlace(node.name, node.op_type, inputs, outputs, subgraphs.get(node), why.reason, why.remedy, work)
        )
    return places


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _advice(options: Options) -> str:
    where = "`tidl-ep compare` shows where the loss starts"
    if options.accuracy_level == 0 or options.quantization_scale_type in (0, 1):
        return f"Leave accuracy_level and advanced_options:quantization_scale_type unset; {where}"
    if options.tensor_bits == 8:
        return f"Raise advanced_options:mixed_precision_factor, or set tensor_bits to 16; {where}"
    return f"{where}; deny_list:layer_name keeps a node in float"

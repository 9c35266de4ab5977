"""A compilation session, as csrc/provider/compilation.cc drives it: open, partition, start, then one run per frame."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from .. import _key_values as key_values
from .._bridge import VERSION, Argument, Log
from .._engine import Error
from .calibrate.holdout import has_content
from .calibrate.recording import Recording
from .calibrate.replay import choose_taps
from .detect import Detection
from .graph.running import Frame
from .lower import TIED_TO_CPU
from .options import Options
from .partition import Partition, Refusal, Rules, main_reason, partition
from .pipeline import compile_recording
from .progress import progress_bar
from .quantize import Settings
from .quantize.formats.names import check_names
from .read.model_files import ModelFiles
from .read.reader import read_graph
from .read.source import Group, SourceGraph
from .target.remarks import summary
from .target.score import ScoreTarget
from .write.artifacts import Artifacts, Region, inference_files, note_progress, write_files
from .write.listings import temp_files
from .write.record import NodePlace, Record

_LOCATIONS = {"artifacts_folder", "trace_folder", "advanced_options:log_file_name", "tidl_tools_path"}

_sessions: dict[int, "Session"] = {}


@dataclass(frozen=True)
class Steering:
    """What the tools tell the compilation sessions that they open, beyond the text of options."""

    places: list[NodePlace] | None = None  # collects the nodes of a session that is opened only to learn their places
    libraries: Sequence[str] = ()  # of custom operators
    score: ScoreTarget | None = None
    images: Mapping[str, Any] = field(default_factory=dict)  # how the frames were made, for the record


_steering: ContextVar[Steering] = ContextVar("steering")


@contextmanager
def steered(steering: Steering) -> Iterator[None]:
    token = _steering.set(steering)
    try:
        yield
    finally:
        _steering.reset(token)


@contextmanager
def partitions_observed() -> Iterator[list[NodePlace]]:
    nodes: list[NodePlace] = []
    with steered(Steering(places=nodes)):
        yield nodes


# Infinities and empty tensors are ordinary here, whatever the program has asked of NumPy.
@np.errstate(all="ignore")
def respond(session: int, verb: str, arguments: list[Any], log: Log) -> Sequence[Argument]:
    try:
        match verb:
            case "open":
                _sessions[session] = _opened(arguments[0])
            case "partition":
                facts, model = arguments
                return _sessions[session].partition(model.tobytes(), facts["weights_replaced"] == ["1"])
            case "start":
                return [{"reason": _sessions[session].start(arguments, log)}]
            case "run":
                return _sessions[session].run(int(arguments[0]["region"][0]), arguments[1:])
            case "end_run":
                _sessions[session].end_run(log)
            case "finish":
                _sessions[session].finish_early(log)
            case "close":
                _sessions.pop(session).close(log)
    except MemoryError as error:
        raise Error("compiling ran out of memory; use fewer or smaller calibration frames") from error
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        # Only text passes through ONNX Runtime, and a report needs the place.
        raise Error(f"the compiler has a fault; please report it.\n{traceback.format_exc()}") from error
    return []


def _opened(request: key_values.Record) -> "Session":
    (folder,), model = request["folder"], request["model"]
    given = {items[0]: "".join(items[1:]) for key, items in request.items() if key.startswith("option")}
    return Session(Path(folder), Path(model[0]) if model else None, given, request["verbose"] == ["1"])


class Session:
    def __init__(self, folder: Path, model: Path | None, given: dict[str, str], verbose: bool) -> None:
        self._folder, self._verbose = folder.absolute(), verbose
        self._options = Options.parse(given)
        self._recorded_options = {key: value for key, value in given.items() if key not in _LOCATIONS}
        self._settings = Settings.from_options(self._options)
        self._detection = Detection(self._options)
        self._model_files = ModelFiles.read(model) if model else ModelFiles()
        self._proposal: tuple[onnx.ModelProto, SourceGraph, Partition, list[Group]] | None = None
        self._nodes: list[NodePlace] = []
        self._regions: list[Region] = []
        self._steering = _steering.get(Steering())
        self._recording: Recording | None = None
        self._frames, self._wanted = 0, self._options.calibration_frames
        self._unwritten: tuple[Record, list[str], dict[str, bytes]] | None = None
        self._owes_artifacts = False

    def partition(self, serialized: bytes, weights_replaced: bool) -> list[Argument]:
        """The boundary of each group, and then of each tap. ONNX Runtime may inline functions and ask again."""
        model = self._detection.rewrite(onnx.load_model_from_string(serialized))
        graph = read_graph(model)
        placement = self._place(graph)
        taps = choose_taps(graph, placement.groups)
        self._proposal = model, graph, placement, taps
        if weights_replaced:  # files that do not hold the compiled weights must not vouch for the artifacts
            self._model_files = replace(self._model_files, hash="")

        def boundary(group: Group) -> Argument:
            inputs, outputs = ([value.name for value in side] for side in (group.inputs, group.outputs))
            return {"inputs": inputs, "outputs": outputs, "tap": int(group in taps)}

        return list(map(boundary, placement.groups + taps))

    def start(self, regions: list[Region], log: Log) -> str:
        """The latest partition stands. Returns the commonest reason why a node stays on the CPU."""
        assert self._proposal is not None
        (model, graph, placement, taps), self._proposal = self._proposal, None
        self._detection.start(placement, log.warn)
        self._nodes = _places(graph, placement)
        self._check_names(graph, log)
        if any(node.is_tied_to_cpu for node in graph.nodes):
            log.warn("{}, so its convolutions are not offloaded; {}".format(*TIED_TO_CPU))
        if placement.groups:
            self._model_files = self._model_files.as_opened(model, log.warn)
        self._regions = regions
        self._recording = Recording(model, graph, placement.groups, taps, self._steering.libraries)
        if self._steering.places is not None:
            self._steering.places.extend(self._nodes)
        else:
            note_progress(self._folder, 0, self._options.calibration_frames)
            self._owes_artifacts = True
        return main_reason(placement)

    def run(self, region: int, frame: Frame) -> list[np.ndarray]:
        assert self._recording is not None
        return self._recording.run(region, frame, counts=self._frames < self._wanted)

    def end_run(self, log: Log) -> None:
        wanted = self._wanted if self._regions and self._settings.quantizes else 1
        if self._recording and self._owes_artifacts and self._frames < wanted and self._recording.end_run():
            self._frames += 1
            if self._frames < wanted:
                note_progress(self._folder, self._frames, wanted)
        if self._owes_artifacts and self._frames == wanted:
            self._finish(log)

    def finish_early(self, log: Log) -> None:
        if self._owes_artifacts:
            if self._regions and not self._frames:
                raise Error("calibration cannot finish without a frame; run the session at least once")
            self._wanted = self._frames
            self._finish(log)

    def close(self, log: Log) -> None:
        if self._owes_artifacts and self._frames < self._wanted:
            log.warn(
                f"no artifacts were written to '{self._folder}': calibration stopped after {self._frames} of "
                f"{self._options.calibration_frames} frames (advanced_options:calibration_frames); "
                "tidl_ep.finish_calibration(session) makes do with fewer"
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
        assert self._recording is not None
        if not self._unwritten:
            self._detection.check(self._recording, log.warn)
        self._unwritten = record, warnings, files = self._unwritten or self._build(self._recording)
        write_files(self._folder, files)
        self._unwritten, self._owes_artifacts = None, False
        self._recording.feeds.clear()
        log.note(f"artifacts written to '{self._folder}'")
        for line in summary(record.accuracy) if record.accuracy else ():
            log.note(line)
        for line in warnings:
            log.warn(line)

    def _build(self, recording: Recording) -> tuple[Record, list[str], dict[str, bytes]]:
        with progress_bar(self._verbose) as progress:
            graphs, accuracy, warnings = compile_recording(recording, self._settings, self._steering.score, progress)
        decibels = {figure.output: figure.db for figure in accuracy.outputs if figure.agreement is None}
        record = Record(VERSION, ort.__version__, self._recorded_options, self._frames, self._nodes, decibels, accuracy)
        artifacts = Artifacts(replace(record, images=dict(self._steering.images)), graphs)
        samples = [next(filter(has_content, map(part.frame_in, recording.feeds)), None) for part in recording.subgraphs]
        files = inference_files(artifacts, self._regions, self._model_files) | temp_files(artifacts, samples)
        return record, warnings, files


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

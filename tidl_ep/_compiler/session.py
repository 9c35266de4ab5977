"""A compilation session, as csrc/provider/compilation.cc drives it: open, partition, start, then one run per frame."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from .. import _key_values as key_values
from .._bridge import VERSION, Argument, Log
from .._engine import Error
from .calibrate.holdout import has_content
from .calibrate.replay import choose_taps
from .detect import Detection
from .graph.running import Frame
from .lower import TIED_TO_CPU
from .options import Options
from .partition import Partition, Refusal, Rules, main_reason, partition
from .pipeline import Compiled, compile_recording, joined
from .progress import progress_bar
from .quantize import Settings
from .quantize.formats.names import check_names
from .read.model_files import ModelFiles
from .read.reader import read_graph
from .read.source import Group, SourceGraph
from .scopes import Listing, Scope, connect_bodies, restore_bodies
from .target.remarks import summary
from .target.score import ScoreTarget
from .write.artifacts import Artifacts, Region, inference_files, note_progress, write_files
from .write.listings import temp_files
from .write.record import NodePlace, Record

_LOCATIONS = {"artifacts_folder", "trace_folder", "advanced_options:log_file_name", "tidl_tools_path"}
_UNSCORED = Refusal("a score cannot be measured through a body of If, Loop or Scan", "use a target in decibels")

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
                replaced, label = facts["weights_replaced"] == ["1"], "".join(facts["body"])
                return _sessions[session].partition(model.tobytes(), replaced, label)
            case "keep_body":
                _sessions[session].keep_body(arguments[0]["node"][0], arguments[1:])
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
        self._proposal: Scope | None = None
        self._bodies: list[Scope] = []
        self._main: Scope | None = None
        self._homes: list[tuple[Scope, int]] = []  # of each region and tap: its scope, and its number there
        self._steering = _steering.get(Steering())
        self._has_regions = self._has_failed = False
        self._frames, self._wanted = 0, self._options.calibration_frames
        self._unwritten: tuple[Record, list[str], dict[str, bytes]] | None = None
        self._owes_artifacts = False

    def partition(self, serialized: bytes, weights_replaced: bool, label: str) -> list[Argument]:
        """The boundary of each group, and then of each tap. ONNX Runtime may inline functions and ask again.

        A body has a label.
        """
        model = onnx.load_model_from_string(serialized)
        restore_bodies(model.graph, self._bodies)
        model = model if label else self._detection.rewrite(model)
        graph = read_graph(model)
        placement = self._place(graph, in_body=bool(label))
        taps = [] if label else choose_taps(graph, placement.groups)
        self._proposal = Scope(model, graph, placement, taps, label)
        if weights_replaced:  # files that do not hold the compiled weights must not vouch for the artifacts
            self._model_files = replace(self._model_files, hash="")

        def boundary(group: Group) -> Argument:
            inputs, outputs = ([value.name for value in side] for side in (group.inputs, group.outputs))
            return {"inputs": inputs, "outputs": outputs, "tap": int(group in taps)}

        return list(map(boundary, placement.groups + taps))

    def keep_body(self, fused_node: str, regions: list[Region]) -> None:
        self._bodies.append(body := self._keep(regions))
        body.fused_node = fused_node

    def _keep(self, regions: list[Region]) -> Scope:
        """The latest partition stands."""
        assert self._proposal is not None
        scope, self._proposal = self._proposal, None
        scope.start(regions, self._steering.libraries)
        self._homes += [(scope, number) for number in range(len(regions) + len(scope.taps))]
        self._has_regions |= bool(regions)
        return scope

    def start(self, regions: list[Region], log: Log) -> str:
        """Returns the commonest reason why a node stays on the CPU."""
        main = self._main = self._keep(regions)
        self._detection.start(main.placement, log.warn)
        connect_bodies(main, self._bodies)
        listing = self._listing(main)
        self._check_names(listing, log)
        if any(node.is_tied_to_cpu for node in listing.placement.refusals):
            log.warn("{}, so its convolutions are not offloaded; {}".format(*TIED_TO_CPU))
        if self._has_regions:
            self._model_files = self._model_files.as_opened(main.model, log.warn)
        if self._steering.places is not None:
            self._steering.places.extend(listing.nodes)
        else:
            note_progress(self._folder, 0, self._options.calibration_frames)
            self._owes_artifacts = True
        return main_reason(listing.placement)

    def run(self, region: int, frame: Frame) -> list[np.ndarray]:
        scope, number = self._homes[region]
        self._has_failed = True
        results = scope.run(number, frame, counts=self._frames < self._wanted)
        self._has_failed = False
        return results

    def end_run(self, log: Log) -> None:
        wanted = self._wanted if self._has_regions and self._settings.quantizes else 1
        is_wanted, has_failed, self._has_failed = (
            self._owes_artifacts and self._frames < wanted,
            self._has_failed,
            False,
        )
        # A failure in a body may leave the model's own graph with all that it needs.
        counts = bool(self._main and is_wanted and self._main.recording.end_run(has_failed))
        for body in self._bodies:
            body.end_body_run(counts)
        if counts:
            self._frames += 1
            if self._frames < wanted:
                note_progress(self._folder, self._frames, wanted)
        if self._owes_artifacts and self._frames == wanted:
            self._finish(log)

    def finish_early(self, log: Log) -> None:
        if self._owes_artifacts:
            if self._has_regions and not self._frames:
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

    def _place(self, graph: SourceGraph, in_body: bool) -> Partition:
        options = self._options
        rules = Rules(
            denied_types=set(options.deny_list_layer_type),
            denied_names=set(options.deny_list_layer_name),
            allowed_names=set(options.allow_list_layer_name),
            max_subgraphs=options.max_num_subgraphs,
            max_nodes=options.max_num_subgraph_nodes,
            model_names=self._model_files.tensor_names,
            in_body=in_body,
        )
        placement = partition(graph, rules)
        if in_body and self._steering.score:
            return Partition([], dict.fromkeys(graph.nodes, _UNSCORED), placement.multiply_accumulates)
        # A constant that a CPU node computes is compiled in. So the provider must hash it, and need not pass it.
        groups = [replace(g, inputs=[value for value in g.inputs if value.constant is None]) for g in placement.groups]
        return replace(placement, groups=groups)

    def _listing(self, main: Scope, unreached: Sequence[Scope] = ()) -> Listing:
        return Listing(main, self._bodies, unreached, partial(self._place, in_body=True))

    def _check_names(self, listing: Listing, log: Log) -> None:
        files = self._model_files
        shown = {name for node in listing.nodes for name in (node.name, *node.outputs[:1])}
        in_file = files.node_names | (files.tensor_names or set())
        tensors = {value.name for node in listing.placement.multiply_accumulates for value in node.reads + node.writes}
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
        types = {node.op_type for node in listing.nodes}
        if unknown := [op for op in self._options.deny_list_layer_type if op not in types and not onnx.defs.has(op)]:
            log.warn(f"deny_list:layer_type: neither ONNX nor the model has the operator {_some(unknown)}")

    def _finish(self, log: Log) -> None:
        """If this fails, the next run tries again. If only the writing failed, the work is not repeated."""
        assert self._main is not None
        if not self._unwritten:
            self._detection.check(self._main.recording, log.warn)
        self._unwritten = record, warnings, files = self._unwritten or self._build(self._main)
        write_files(self._folder, files)
        self._unwritten, self._owes_artifacts = None, False
        for scope in (*self._bodies, self._main):
            scope.recording.feeds.clear()
        log.note(f"artifacts written to '{self._folder}'")
        for line in summary(record.accuracy) if record.accuracy else ():
            log.note(line)
        for line in warnings:
            log.warn(line)

    def _build(self, main: Scope) -> tuple[Record, list[str], dict[str, bytes]]:
        unreached = [body for body in self._bodies if not body.recording.feeds]
        scopes = [scope for scope in (*self._bodies, main) if scope not in unreached]
        parts: list[Compiled] = []
        with progress_bar(self._verbose) as progress:
            for scope in scopes:
                first, score = sum(len(part.graphs) for part in parts), self._steering.score
                parts.append(
                    compile_recording(scope.recording, self._settings, score, progress, first, scope.margin_db)
                )
        graphs, accuracy, warnings = joined(parts)
        warnings += [
            f"calibration never ran the body '{body.label}', so it stays in float on the CPU provider; to offload it, "
            "calibrate on frames that reach it"
            for body in unreached
        ]
        decibels = {figure.output: figure.db for figure in accuracy.outputs if figure.agreement is None}
        nodes = self._listing(main, unreached).nodes
        record = Record(VERSION, ort.__version__, self._recorded_options, self._frames, nodes, decibels, accuracy)
        artifacts = Artifacts(replace(record, images=dict(self._steering.images)), graphs)
        samples = [
            next(filter(has_content, map(subgraph.frame_in, scope.recording.feeds)), None)
            for scope in scopes
            for subgraph in scope.recording.subgraphs
        ]
        regions = [region for scope in scopes for region in scope.regions]
        files = inference_files(artifacts, regions, self._model_files) | temp_files(artifacts, samples)
        return record, warnings, files


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")

"""Drives the two providers as a user's script does, through ONNX Runtime's public interface."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from support.onnx_graphs import run_on_cpu, session_options

import tidl_ep  # noqa: F401  (registers the providers)
from tidl_ep._compiler.session import Session, partitions_observed

COMPILE, EXECUTE, CPU = "TIDLCompilationProvider", "TIDLExecutionProvider", "CPUExecutionProvider"
FRAMES = "advanced_options:calibration_frames"
Level = ort.GraphOptimizationLevel
Refusal = Fail  # what both providers raise


def settings(level=Level.ORT_ENABLE_BASIC, threads=1):
    options = session_options(level)
    options.intra_op_num_threads = threads
    return options


def open_session(model, folder, options=None, session_settings=None, provider=EXECUTE):
    """`model` is a path, bytes or a ModelProto. Without a folder, the option is left unset."""
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    options = {"artifacts_folder": folder, **(options or {})}
    session = ort.InferenceSession(model, session_settings or settings(), [provider, CPU], [options, {}])
    assert session.get_providers()[0] == provider
    return session


def compile_model(model, folder, frames, options=None, session_settings=None):
    """Returns the results of the calibration runs."""
    options = {FRAMES: len(frames), **(options or {})}
    session = open_session(model, folder, options, session_settings, COMPILE)
    return [session.run(None, frame) for frame in frames]


def exported_model(model, level=Level.ORT_DISABLE_ALL):
    """The model as the compilation provider last passes it to the compiler."""
    with (
        mock.patch.object(Session, "partition", autospec=True, side_effect=Session.partition) as partition,
        tempfile.TemporaryDirectory() as folder,
        partitions_observed(),
    ):
        open_session(model, folder, None, settings(level), COMPILE)
    return onnx.load_model_from_string(partition.call_args.args[1])


@dataclass
class Outcome:
    results: list  # for each feed, the outputs
    subgraphs: int
    on_cpu: set  # operator types


def run_with_placement(model, folder, feeds, options=None, session_settings=None):
    """Placement comes from ONNX Runtime's profiler, not from what the provider says of itself."""
    with tempfile.TemporaryDirectory() as scratch:
        profiled = session_settings or settings()
        profiled.enable_profiling, profiled.profile_file_prefix = True, f"{scratch}/profile"
        session = open_session(model, folder, options, profiled)
        results = [session.run(None, feed) for feed in feeds]
        events = json.loads(Path(session.end_profiling()).read_text())
    ran = {(e["args"]["provider"], e["args"]["op_name"]) for e in events if "provider" in e.get("args", {})}
    return Outcome(results, sum(by == EXECUTE for by, _ in ran), {op for by, op in ran if by == CPU})


def signal_to_noise(expected, actual):
    expected = np.asarray(expected, np.float64)
    noise = np.sum((expected - actual) ** 2)
    return 10 * np.log10(np.sum(expected**2) / noise) if noise else np.inf


def assert_matches_float(model, feed, results, min_db=25):
    """Integers must be equal."""
    for expected, actual in zip(run_on_cpu(model, feed), results, strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind == "f":
            assert (decibels := signal_to_noise(expected, actual)) >= min_db, decibels
        else:
            np.testing.assert_array_equal(actual, expected)


def assert_offloads(model, frames, options=None, *, more_feeds=(), subgraphs=1, on_cpu=(), min_db=25):
    """Compile a ModelProto, reopen it, and check values and placement. Returns the outcome."""
    feeds = [*frames[:2], *more_feeds]
    with tempfile.TemporaryDirectory() as folder:
        compile_model(model, folder, frames, options)
        outcome = run_with_placement(model, folder, feeds)
    assert (outcome.subgraphs, outcome.on_cpu) == (subgraphs, set(on_cpu)), outcome.on_cpu
    for feed, results in zip(feeds, outcome.results, strict=True):
        assert_matches_float(model, feed, results, min_db)
    return outcome

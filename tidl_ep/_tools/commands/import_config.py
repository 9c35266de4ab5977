"""Carries out one of TI's import configurations."""

import logging
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Context, Typer

from ..._compiler.write.artifacts import TEMP_DIR, network_name
from ..._data.images import Preprocessing
from ..._data.inputs import model_inputs
from ..._files import Error, write_file
from ..._importers.ti_config.keys import Config, read_config
from ..._importers.ti_config.prepare import Prepared, prepare
from .. import flags, terminal
from ..output_files import files_read, numbers_in, refuse_overwriting
from ..postprocess import Classes, top_classes, write_boxes, write_overlays
from ..sessions import FilePath, Runtime, canonical_options, offloaded_session
from ..views import Command, Table, View, counted
from ..workflow import compile_frames, run_frames
from .check import Placement, cpu_table, placement_sentence
from .run import classes_view

log = logging.getLogger(__name__)

_CLASSES, _BOXES, _MASK = 1, 2, 3


@dataclass(frozen=True)
class Import:
    model: Path  # the prepared ONNX model
    artifacts: Path
    inputs: list[str]
    frames: int
    files: list[Path]  # everything else that was written
    traces: Path | None
    classes: list[Classes]
    run_command: str
    placement: Placement


def import_config(
    config: FilePath, overrides: Mapping[str, object] | None = None, *, runtime: Runtime = Runtime()
) -> Import:
    """Prepare the model, compile it, and run it on the calibration frames. `overrides` replace the file's keys."""
    job = read_config(Path(config), overrides)
    try:
        options = canonical_options(job.options)
    except Error as error:
        raise Error(f"{job.file.path}: {error}") from error
    network = job.network_file
    model = network.with_name(f"{network.stem}.prepared.onnx")
    folder, statistics = Path(f"{model}.tidl"), network.with_name(f"{job.file.path.name}_stats_tool_out.bin")
    copies = {
        network: folder / network_name(0),
        job.parameters_file: folder / "subgraph_0_tidl_io_1.bin",
        Path(f"{network}.layer_info.txt"): folder / TEMP_DIR / f"{network_name(0)}.layer_info.txt",
    }
    if network.resolve() == job.parameters_file.resolve():
        raise job.file.error("outputParamsFile", "it names the same file as outputNetFile")
    sources = job.file.path, *files_read(job.model), job.weights, job.data
    for path in (model, statistics, *copies):
        refuse_overwriting(path, sources)

    prepared = prepare(job)
    frames, content = prepared.frames, prepared.model.SerializeToString()
    with tempfile.TemporaryDirectory() as scratch:  # an earlier import's model stays as long as its artifacts do
        write_file(draft := Path(scratch, model.name), content)
        images = prepared.images if len(model_inputs(prepared.model)) == 1 else Preprocessing()
        placement = Placement.of(compile_frames(draft, frames, folder, options, runtime, images=images).nodes)
    write_file(model, content)
    if placement.subgraphs == 0:
        log.warning("nothing is offloaded, so %s and %s are not written", network, job.parameters_file)
        copies = {}
    elif placement.subgraphs > 1:
        log.warning("%s is the first of %d subgraphs; %s holds them all", network, placement.subgraphs, folder)
    for path, source in copies.items():
        write_file(path, source.read_bytes())

    runs = run_frames(model, folder, frames, {}, runtime)
    results = [[numbers_in(outputs, name) for name in outputs] for outputs in runs]
    write_file(statistics, b"".join(np.asarray(array, "<f4").tobytes() for outputs in results for array in outputs))
    classes, pictures = _post_process(job, prepared, results)
    traces = network.parent / "trace" if job.trace_level else None
    if traces:
        write_file(trace_log := traces / "log.txt", b"")
        tracing = {"debug_level": job.trace_level, "trace_folder": traces, "advanced_options:log_file_name": trace_log}
        offloaded_session(model, folder, runtime, **tracing).run(frames[0].load())
    inputs = [str(target) for target in model_inputs(prepared.model)]
    files = [*copies, statistics, *pictures]
    command = _run_command(job, prepared, model, folder)
    return Import(model, folder, inputs, len(frames), files, traces, classes, command, placement)


def _post_process(job: Config, prepared: Prepared, results: list[list[np.ndarray]]) -> tuple[list[Classes], list[Path]]:
    classes: list[Classes] = []
    pictures: list[Path] = []
    target, chosen = model_inputs(prepared.model)[0], job.post_processed_output
    try:
        if job.post_processing and chosen >= len(results[0]):
            raise Error(f"postProcDataId is {chosen}, but the model has {len(results[0])} output(s)")
        for index, (frame, outputs) in enumerate(zip(prepared.frames, results, strict=True)):
            prefix = job.network_file.with_name(f"{job.network_file.stem}_{index}")
            if job.post_processing == _CLASSES:
                classes += top_classes(frame, outputs[chosen], 5)
            elif job.post_processing == _BOXES:
                pictures += write_boxes(frame, outputs[chosen:], target, prepared.images, prefix)
            elif job.post_processing == _MASK:
                pictures += write_overlays(frame, outputs[chosen], target, prepared.images, prefix)
    except Error as error:
        job.file.note("postProcType", f"skipped: {error}")
    return classes, pictures


def _run_command(job: Config, prepared: Prepared, model: Path, folder: Path) -> str:
    words, rule = ["tidl-ep", "run", str(model), str(folder)], prepared.images
    if prepared.frames[0].pictures:
        words += ["--data", str(job.data), *["--bgr"] * rule.bgr, *["--keep-values"] * rule.keep_values]
        words += ["--resize", rule.resize] if rule.resize != "stretch" else []
        words += ["--resize-to", "x".join(map(str, rule.resize_to))] if rule.resize_to else []
    else:
        words += ["--data", "INPUTS.npz"]
    return shlex.join([*words, "-o", str(model.with_name("outputs.npz"))])


def _view(result: Import) -> View:
    classes = classes_view(result.classes)
    written = [result.model, result.artifacts, *result.files, *filter(None, [result.traces])]
    return View(
        [cpu_table(result.placement), *classes.tables, Table("Written", ["Path"], [], [[str(p)] for p in written])],
        [
            placement_sentence(result.placement),
            f"Calibrated on {counted(result.frames, 'frame')}. The prepared model has {', '.join(result.inputs)}.",
            *classes.summary,
            "To run it:",
            Command(result.run_command),
        ],
    )


cli = Typer()


@cli.command("import", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@flags.with_groups
def _command(
    context: Context,
    config: Annotated[Path, Argument(metavar="CONFIG", help="An import configuration, as for TI's tool.")],
    runtime: Runtime = Runtime(),
    as_json: flags.Json = False,
) -> None:
    """Carry out one of TI's import configurations. A --key value after CONFIG overrides the file's."""
    result = import_config(config, flags.overrides(context.args), runtime=runtime)
    terminal.show_result(result, _view(result), as_json)

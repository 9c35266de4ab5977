"""The `tidl-ep` command."""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import onnxruntime as ort
import typer
from typer import Argument, Option

from .. import __version__
from .._files import Error
from .._importers.frames import spread
from .._importers.images import Preprocessing
from . import benchmark, comparison, flags, importing, inspection, placement, terminal, views, workflow
from .output_files import files_read, numbers_in, refuse_overwriting, write_npz
from .postprocess import Classes, top_classes, write_overlays
from .report import write_report
from .sessions import Runtime

_WARNINGS, _ERRORS = 2, 3  # ONNX Runtime's levels

app = typer.Typer(
    help="Check, compile, run and debug ONNX models in fixed point.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0, with 1 after an error, with 2 for a wrong command line, and with 130 after Ctrl-C."""
    logger, notes = logging.getLogger("tidl_ep"), terminal.Notes()
    logger.addHandler(notes)
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="tidl-ep")
    except Exception as error:
        if os.environ.get("TIDL_EP_TRACEBACK"):
            raise
        terminal.tell("error", _sentence(error))
        sys.exit(1)
    finally:
        logger.removeHandler(notes)
        logger.setLevel(logging.NOTSET)


def _sentence(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; use fewer frames or a smaller input"
    if isinstance(error, Error | OSError):
        return str(error)
    return f"a fault in tidl-ep ({error!r}); TIDL_EP_TRACEBACK=1 shows where"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tidl-ep {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    context: typer.Context,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    # The providers' notes repeat our summaries, but their progress bar comes only with them. Warnings always show.
    if context.invoked_subcommand not in ("compile", "import") or not sys.stderr.isatty():
        ort.set_default_logger_severity(_ERRORS)
        context.call_on_close(lambda: ort.set_default_logger_severity(_WARNINGS))


def _show(result: object, view: views.View, as_json: bool) -> None:
    if as_json:
        terminal.show_json(result)
    else:
        terminal.show(view)


def _required(data: list[Path] | None) -> list[Path]:
    if not data:
        raise Error("--data is needed: a folder, a list of images, an image, or an .npy or .npz file")
    return data


@app.command()
def check(
    model: flags.Model,
    strict: Annotated[bool, Option("--strict", help="Fail if any node stays on the CPU provider.")] = False,
    option: flags.Options = None,
    custom_ops: flags.CustomOps = None,
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """Say where each node would run, and why. It needs no data."""
    refuse_overwriting(html, files_read(model))
    result = placement.check(model, options=flags.pairs("--option", option), runtime=Runtime(1, custom_ops or ()))
    _show(result, views.of_placement(result), as_json)
    if html:
        write_report(result, html, model.name)
    if strict and result.cpu_nodes:
        raise Error(f"{result.cpu_nodes} of {len(result.nodes)} nodes stay on the CPU provider")


@app.command()
@flags.with_groups
def compile(
    model: flags.Model,
    data: flags.Data = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="The artifacts folder.", show_default="MODEL.tidl")
    ] = None,
    bits: Annotated[int | None, Option(metavar="8|16|32", help="The option tensor_bits.", show_default="8")] = None,
    target_db: Annotated[
        float | None,
        Option(
            metavar="DB", help="Choose the quickest network whose outputs all reach this.", show_default="a floor of 20"
        ),
    ] = None,
    option: flags.Options = None,
    frames: Annotated[
        int | None, Option(min=1, metavar="N", help="The most frames to calibrate on.", show_default="20")
    ] = None,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
    as_json: flags.Json = False,
) -> None:
    """Calibrate, quantize and write the artifacts."""
    flagged = {"tensor_bits": bits, "target_db": target_db}
    result = workflow.compile(
        model,
        _required(data),
        output,
        options={key: value for key, value in flagged.items() if value is not None} | flags.pairs("--option", option),
        frames=frames,
        images=images,
        runtime=runtime,
    )
    _show(result, views.of_compilation(result), as_json)


@app.command()
@flags.with_groups
def run(
    model: flags.Model,
    artifacts: flags.Artifacts,
    data: flags.Data = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="An .npz file for the outputs.")
    ] = None,
    top: Annotated[int | None, Option(min=1, metavar="K", help="Print the first output's best classes.")] = None,
    overlay: Annotated[Path | None, Option(metavar="DIR", help="Draw the first output's mask on each image.")] = None,
    option: flags.Options = None,
    frames: Annotated[
        int | None, Option(min=1, metavar="N", help="The most frames to run.", show_default="all")
    ] = None,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
    as_json: flags.Json = False,
) -> None:
    """Run a compiled model."""
    if not (output or top or overlay):
        raise Error("say what to do with the results: -o FILE.npz, --top K or --overlay DIR")
    refuse_overwriting(output, files_read(model, artifacts, _required(data)))
    inputs = workflow.inputs_of(model)
    chosen = spread(workflow.frames_for(model, _required(data), images), frames)
    results = workflow.run_frames(model, artifacts, chosen, flags.pairs("--option", option), runtime)
    kept, overlays = [], []
    classes: list[Classes] = []
    for index, (frame, outputs) in enumerate(zip(chosen, results, strict=True)):
        first = numbers_in(outputs, next(iter(outputs)))
        kept += [outputs] if output else []
        classes += top_classes(frame, first, top) if top else []
        overlays += write_overlays(frame, first, inputs[0], images, overlay / str(index)) if overlay else []
    arrays = write_npz(output, kept) if output else {}
    names = [frame.name for frame in chosen]
    result = {"frames": names, "output": output, "arrays": arrays, "classes": classes, "overlays": overlays}
    _show(result, views.of_run(classes, output, arrays, overlays), as_json)


@app.command()
@flags.with_groups
def compare(
    model: flags.Model,
    artifacts: flags.Artifacts,
    data: flags.Data = None,
    target_db: Annotated[
        float, Option(min=1, max=150, metavar="DB", help="The signal to noise that every output should reach.")
    ] = comparison.DEFAULT_TARGET_DB,
    no_advice: Annotated[bool, Option("--no-advice", help="Compile no trials of remedies.")] = False,
    frames: Annotated[int, Option(min=1, metavar="N", help="The most frames to compare.")] = comparison.DEFAULT_FRAMES,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """Find where fixed point loses accuracy, and the options that win it back."""
    refuse_overwriting(html, files_read(model, artifacts, _required(data)))
    result = comparison.compare(
        model,
        artifacts,
        _required(data),
        frames=frames,
        target_db=target_db,
        advise=not no_advice,
        images=images,
        runtime=runtime,
    )
    _show(result, views.of_comparison(result), as_json)
    if html:
        write_report(result, html, model.name)


@app.command()
@flags.with_groups
def bench(
    model: flags.Model,
    artifacts: flags.Artifacts,
    data: flags.Data = None,
    runs: Annotated[int, Option(min=1, metavar="N", help="Timed runs of each provider.")] = benchmark.DEFAULT_RUNS,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(threads=1),
    as_json: flags.Json = False,
) -> None:
    """Time the model beside the CPU provider, and each layer. Without --data, the input is random."""
    result = benchmark.bench(model, artifacts, data or None, runs=runs, images=images, runtime=runtime)
    _show(result, views.of_benchmark(result), as_json)


@app.command()
def inspect(
    artifacts: flags.Artifacts,
    shape: Annotated[
        list[str] | None, Option(metavar="NAME=1x3xHxW", help="An input's shape, if the model leaves it open.")
    ] = None,
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """List the compiled layers, their number formats, their memory and the options used."""
    refuse_overwriting(html, files_read(artifacts=artifacts))
    result = inspection.inspect(artifacts, shapes=flags.shapes(shape))
    _show(result, views.of_inspection(result), as_json)
    if html:
        write_report(result, html, artifacts.resolve().name)


@app.command("import", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@flags.with_groups
def import_config(
    context: typer.Context,
    config: Annotated[Path, Argument(metavar="CONFIG", help="An import configuration, as for TI's tool.")],
    runtime: Runtime = Runtime(),
    as_json: flags.Json = False,
) -> None:
    """Carry out one of TI's import configurations. A --key value after CONFIG overrides the file's."""
    result = importing.import_config(config, flags.overrides(context.args), runtime=runtime)
    _show(result, views.of_import(result), as_json)

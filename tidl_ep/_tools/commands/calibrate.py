"""Runs a program in float, and compiles every model that it opened."""

import json
import logging
import math
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from shlex import join
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from ..._compiler.options import Options
from ..._compiler.target.accuracy import EXACT_DB
from ..._files import Error
from ..._launch import store
from ..._launch.spool import Spool
from ..._programs import run_recorded
from .. import flags, terminal
from ..recorded import RecordedModel
from ..sessions import FilePath, canonical_options
from ..views import Command, Table, View, counted, decibels
from ..workflow import FRAMES_OPTION
from .check import Placement

log = logging.getLogger(__name__)

DEFAULT_MIN_SPEEDUP = 1.05  # less is within the noise of a short timing, and not worth any loss of accuracy


@dataclass(frozen=True)
class CalibratedModel:
    path: str  # where the program opened it
    runs: int
    frames: int = 0
    offloaded_share: float | None = None
    db: float | None = None  # of the worst output
    speedup: float | None = None
    reason: str = ""  # why it has no new artifacts
    artifacts: Path | None = None  # those that `exec` will use


@dataclass(frozen=True)
class Calibration:
    status: int  # the program's
    models: list[CalibratedModel]


def calibrate(
    command: Sequence[FilePath],
    folder: FilePath,
    *,
    options: Mapping[str, object] | None = None,
    frames: int | None = None,
    min_speedup: float = DEFAULT_MIN_SPEEDUP,
) -> Calibration:
    """An option's key may be `MODEL/KEY`. Models of an earlier calibration into the folder stay, unless they ran."""
    if isinstance(command, str):
        raise Error("the command is a list of words, such as ['python', 'app.py']")
    if not 0 <= min_speedup < math.inf:
        raise Error(f"the least speed-up must be 0 or more, but is {min_speedup}")
    given = {FRAMES_OPTION: frames} if frames is not None else {}
    texts = {key: str(value) for key, value in {**(options or {}), **given}.items()}
    patterns = {key.rpartition("/")[0] for key in texts} - {""}
    most = max(_checked(texts, pattern).calibration_frames for pattern in ("", *patterns))
    target = Path(folder)
    try:
        target.mkdir(parents=True, exist_ok=True)
        # Not in /tmp, which may be memory.
        scratch = tempfile.TemporaryDirectory(prefix=".recording-", dir=target.absolute(), ignore_cleanup_errors=True)
    except OSError as error:
        raise Error(f"cannot write to the folder {target}: {error.strerror}") from error
    with scratch as name:
        status = run_recorded([os.fspath(word) for word in command], Path(name), most)
        spools = sorted((Spool(path, most) for path in Path(name).glob("[!.]*")), key=lambda spool: spool.facts.path)
        for pattern in sorted(patterns):
            if not any(store.selects(pattern, spool.facts.path) for spool in spools):
                log.warning("the options for '%s' have no effect: the program opened no model of that name", pattern)
        return Calibration(status, [_calibrated(spool, target, texts, min_speedup) for spool in spools])


def _checked(options: Mapping[str, str], pattern: str) -> Options:
    """A mistake is reported before the program runs."""
    parts = [(*key.rpartition("/")[::2], value) for key, value in options.items()]
    own = {key: value for wanted in ("", pattern) for selector, key, value in parts if selector == wanted}
    if "artifacts_folder" in own:
        raise Error("each model gets a folder within the one of -o; leave out the option artifacts_folder")
    return Options.parse(canonical_options(own))


def _calibrated(spool: Spool, target: Path, options: Mapping[str, str], min_speedup: float) -> CalibratedModel:
    key, draft = spool.folder.name, spool.folder / "artifacts"
    result, earlier = CalibratedModel(spool.facts.path, spool.runs), store.find_folder(target, key)
    try:
        result = _measured(result, spool, draft, store.options_for(result.path, options), min_speedup)
    except Error as error:
        result = replace(result, reason=str(error).replace(str(spool.folder / spool.facts.file), result.path))
        if earlier and not store.why_in_float(earlier):
            return replace(result, artifacts=earlier)
    if result.reason:
        draft = spool.folder / "no artifacts"
        draft.mkdir()
    summary = {name: value for name, value in asdict(result).items() if name != "artifacts"}
    (draft / store.SUMMARY).write_text(json.dumps(summary, indent=1) + "\n")
    if earlier:
        earlier.rename(spool.folder / "earlier")
    final = draft.rename(target / store.folder_name(result.path, key))
    return result if result.reason else replace(result, artifacts=final)


def _measured(
    result: CalibratedModel, spool: Spool, draft: Path, options: Mapping[str, str], min_speedup: float
) -> CalibratedModel:
    if spool.obstacle or not result.runs:
        raise Error(spool.obstacle or "the program never ran it")
    log.info("compiling %s", result.path)
    model = RecordedModel(spool, Options.parse(canonical_options(options)).calibration_frames)
    record = model.compile(draft, options)
    placement = Placement.of(record.nodes)
    result = replace(result, frames=record.frames, offloaded_share=placement.offloaded_share)
    if not placement.subgraphs:
        cause = next((f": {node.reason}" for node in record.nodes if node.reason), "")
        return replace(result, reason=f"nothing can be offloaded{cause}")
    figures = record.accuracy.outputs if record.accuracy else []
    db = min((figure.db for figure in [f for f in figures if f.final] or figures), default=EXACT_DB)
    speedup = model.speedup(draft, min_speedup)
    reason = "" if speedup >= min_speedup else f"it would not gain: its speed-up is below {min_speedup:g}"
    return replace(result, db=db, speedup=speedup, reason=reason)


def _view(result: Calibration, folder: Path, command: Sequence[str]) -> View:
    if not result.models:
        return View(
            summary=[
                "The program opened no model with ONNX Runtime's Python package, so nothing was compiled. A Python "
                "that a shell script starts with -I, -E or -S, or with a PYTHONPATH of its own, is out of reach, and "
                "sessions that already use a TIDL provider are left alone."
            ]
        )
    names = [Path(model.path).name for model in result.models]
    rows, reasons = [], []
    for name, model in zip(names, result.models, strict=True):
        shown = name if names.count(name) == 1 else model.path
        share = model.offloaded_share
        offloaded = "" if share is None else f"{share if share == 1 else min(share, 0.999):.1%}"
        speedup = "" if model.speedup is None else f"{model.speedup:.2f}"
        figures = str(model.runs), str(model.frames), offloaded, decibels(model.db), speedup
        rows.append([shown, "fixed point" if model.artifacts else "float", *figures])
        if model.reason:
            reasons.append(
                f"{shown} {'keeps its earlier artifacts' if model.artifacts else 'stays in float'}: {model.reason}"
            )
    in_float = [index for index, model in enumerate(result.models) if not model.artifacts]
    table = Table("Models", ["Model", "Runs in"], ["Runs", "Frames", "Offloaded", "dB", "Speed-up"], rows, in_float)
    view = View([table], [*reasons])
    if count := len(rows) - len(in_float):
        view.summary.append(f"{folder} has artifacts for {counted(count, 'model')}. To use them:")
        view.summary.append(Command(join(["tidl-ep", "exec", str(folder), "--", *command])))
    return view


cli = Typer()


@cli.command("calibrate", context_settings={"allow_interspersed_args": False})
def _command(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="Gets a folder for each model.")],
    option: Annotated[
        list[str] | None,
        Option(
            "--option",
            metavar="[MODEL/]KEY=VALUE",
            help="A provider option, for all models or for those whose file name matches. Repeatable.",
        ),
    ] = None,
    frames: Annotated[
        int | None, Option(min=1, metavar="N", help="The most frames to calibrate each model on.", show_default="20")
    ] = None,
    min_speedup: Annotated[
        float, Option(min=0, metavar="X", help="A model that gains less stays in float. 0 keeps all.")
    ] = DEFAULT_MIN_SPEEDUP,
) -> None:
    """Run a program in float, and compile every model that it opened."""
    result = calibrate(command, output, options=flags.pairs("--option", option), frames=frames, min_speedup=min_speedup)
    with redirect_stdout(sys.stderr):  # standard output is the program's
        terminal.show_result(result, _view(result, output, command), as_json=False)
    raise Exit(result.status)

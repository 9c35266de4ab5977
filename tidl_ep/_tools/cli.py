"""The `tidl-ep` command."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import onnxruntime as ort
import typer
from typer import Option

from .. import __version__, _board_commands
from .._files import Error
from . import commands, terminal

_WARNINGS, _ERRORS = 2, 3  # ONNX Runtime's levels

app = typer.Typer(
    help="Check, compile, run and debug ONNX models in fixed point.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in commands.MODULES:
    app.add_typer(import_module(f"{commands.__name__}.{_module}").cli)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0, with 1 after an error, with 2 for a wrong command line, and with 130 after Ctrl-C."""
    words = sys.argv[1:] if arguments is None else arguments
    if words and words[0] in _board_commands.COMMANDS:
        _board_commands.main(words[0], words[1:])
    logger, notes = logging.getLogger("tidl_ep"), terminal.NotePrinter()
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
    if context.invoked_subcommand not in ("calibrate", "compile", "import") or not sys.stderr.isatty():
        ort.set_default_logger_severity(_ERRORS)
        context.call_on_close(lambda: ort.set_default_logger_severity(_WARNINGS))

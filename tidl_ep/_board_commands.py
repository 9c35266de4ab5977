"""The commands that need only NumPy and ONNX Runtime, and so cannot be written with Typer."""

import json
import os
import sys
from argparse import REMAINDER, ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import onnxruntime as ort

from ._drawing.svg import printable
from ._files import Error
from ._packages.verification import DEFAULT_RUNS, summary, verify
from ._programs import become_accelerated

_WARNINGS, _ERRORS = 2, 3  # ONNX Runtime's levels


def _exec(parser: ArgumentParser, words: Sequence[str]) -> None:
    """Run a program with the models that `calibrate` compiled for it."""
    parser.usage = "%(prog)s DIR [--option [MODEL/]KEY=VALUE] -- COMMAND..."
    parser.add_argument("folder", type=Path, metavar="DIR", help="The folder that `tidl-ep calibrate` wrote.")
    parser.add_argument(
        "--option",
        type=_pair,
        action="append",
        default=[],
        metavar="[MODEL/]KEY=VALUE",
        help="A provider option, for all models or for those whose file name matches. Repeatable.",
    )
    if "--" in words:
        given, command = parser.parse_args(words[: words.index("--")]), words[words.index("--") + 1 :]
    else:
        parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="The program and its arguments.")
        given = parser.parse_args(words)
        command = given.command
    if not command or command[0].startswith("-"):
        parser.error("name the program after `--`, as in: -- python app.py")
    become_accelerated(command, given.folder, dict(given.option))


def _verify(parser: ArgumentParser, words: Sequence[str]) -> None:
    """Run a package's frame here, confirm that it gives the same bits, and print the time."""
    parser.add_argument("package", type=Path, metavar="FILE", help="What `tidl-ep package` wrote.")
    parser.add_argument("--runs", type=int, default=DEFAULT_RUNS, metavar="N", help="Timed runs (%(default)s).")
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="0, the default, is one for each core.")
    parser.add_argument(
        "--custom-ops",
        action="append",
        default=[],
        metavar="LIBRARY",
        help="A library of custom operators. Repeatable.",
    )
    parser.add_argument("--json", action="store_true", help="Print the same facts as JSON.")
    given = parser.parse_args(words)
    ort.set_default_logger_severity(_ERRORS)  # the provider's notes would count the nodes of a helper model
    try:
        result = verify(given.package, runs=given.runs, threads=given.threads, custom_op_libraries=given.custom_ops)
    finally:
        ort.set_default_logger_severity(_WARNINGS)
    print(json.dumps(asdict(result), indent=1) if given.json else "\n".join(summary(result)))


COMMANDS: dict[str, Callable[[ArgumentParser, Sequence[str]], None]] = {"exec": _exec, "verify": _verify}


def main(name: str, words: Sequence[str]) -> None:
    """Exits as the other commands do."""
    try:
        COMMANDS[name](ArgumentParser(f"tidl-ep {name}", description=COMMANDS[name].__doc__, allow_abbrev=False), words)
    except (Error, OSError) as error:
        if os.environ.get("TIDL_EP_TRACEBACK"):
            raise
        print(f"error: {printable(' '.join(str(error).splitlines()))}", file=sys.stderr)
        sys.exit(1)
    sys.exit(0)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"it takes KEY=VALUE, but got '{text}'")
    return key.strip(), value

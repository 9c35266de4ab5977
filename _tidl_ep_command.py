"""Starts the `tidl-ep` command. It lies outside the package, whose import is slow enough to meet a Ctrl-C."""

import os
import signal
import sys
from collections.abc import Callable
from functools import partial

_INTERRUPTED = 130


def main() -> None:
    handler = signal.getsignal(signal.SIGINT)
    # A native module that meets KeyboardInterrupt while it loads prints it, or turns it into an ImportError.
    leave = handler if handler == signal.SIG_IGN else lambda *_: os._exit(_INTERRUPTED)
    signal.signal(signal.SIGINT, leave)
    try:
        command = _load(sys.argv[1:])
        signal.signal(signal.SIGINT, handler)  # from here on there may be files to clear away
        command()
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGINT, leave)


def _load(words: list[str]) -> Callable[[], None]:
    """A board has only NumPy and ONNX Runtime."""
    try:
        from tidl_ep import _board_commands
    except ImportError as error:
        raise SystemExit(f"error: {error}") from None
    if words and words[0] in _board_commands.COMMANDS:
        return partial(_board_commands.main, words[0], words[1:])
    try:
        from tidl_ep._tools import cli
    except ImportError as error:
        cause = (
            f"the package {error.name} is missing; install tidl-ep with its dependencies"
            if isinstance(error, ModuleNotFoundError)
            else error
        )
        light = " and ".join(f"`tidl-ep {name}`" for name in _board_commands.COMMANDS)
        raise SystemExit(f"error: {cause}. Without that, only {light} can run") from None
    return cli.main

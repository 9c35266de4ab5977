"""Starts a user's program so that its sessions are recorded, or accelerated."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ._files import Error
from ._launch import watching
from ._launch.acceleration import notice_board

_GRACE_SECONDS = 1.0
_ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def run_recorded(command: Sequence[str], spools: Path, frames: int) -> int:
    """The exit status, as a shell gives it. A signal ends the program, and not its calibration."""
    environment = _environment(command, watching.RECORD, folder=str(spools.absolute()), frames=frames)
    received: list[tuple[float, int]] = []
    handlers = {}
    with suppress(ValueError):  # only the main thread may handle signals
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                handlers[number] = signal.signal(number, lambda number, _: received.append((time.monotonic(), number)))
    try:
        program = subprocess.Popen(command, env=environment, close_fds=False)
        while True:
            with suppress(subprocess.TimeoutExpired):
                status = program.wait(0.1)
                return status if status >= 0 else 128 - status
            # Most senders reach the whole group, and a second signal would cut short the program's clearing up.
            if received and time.monotonic() > received[0][0] + _GRACE_SECONDS:
                pending = received.pop(0)[1]
                if pending != signal.SIGINT or not _has_keyboard():
                    program.send_signal(pending)
    except OSError as error:
        raise Error(f"cannot start {command[0]}: {error.strerror}") from error
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def become_accelerated(command: Sequence[str], folder: Path, options: Mapping[str, str]) -> NoReturn:
    """The program takes this process's place, so that its signals and its exit status are its own."""
    if not folder.is_dir():
        raise Error(f"there is no folder {folder}; `tidl-ep calibrate -o {folder} -- COMMAND` writes it")
    if (folder / "onnxrtMetaData.txt").exists():
        raise Error(f"{folder} holds the artifacts of one model; name the folder that `tidl-ep calibrate -o` was given")
    task = {"folder": str(folder.absolute()), "options": options, "notices": notice_board()}
    environment = _environment(command, watching.ACCELERATE, **task)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores, and the program would inherit
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        raise Error(f"cannot start {command[0]}: {error.strerror}") from error


def _environment(command: Sequence[str], variable: str, **task: object) -> dict[str, str]:
    if not command:
        raise Error("name the program after `--`, as in: -- python app.py")
    if (path := shutil.which(command[0])) is None:
        hint = f"; to run a script, write: -- python {command[0]}" if Path(command[0]).is_file() else ""
        raise Error(f"there is no program {command[0]}{hint}")
    if flag := _isolating_flag([*_interpreter_of(Path(path)), *command]):
        raise Error(
            f"{command[0]} starts Python with {flag}, which puts its sessions out of reach; "
            "start it as `python SCRIPT`, without that flag"
        )
    return watching.watched(os.environ, {variable: json.dumps(task)})


def _interpreter_of(program: Path) -> list[str]:
    with suppress(OSError), program.open("rb") as file:
        if (line := file.readline(256)).startswith(b"#!"):
            words = os.fsdecode(line[2:]).split()
            return [word for word in words[1:] if word != "-S"] if words and words[0].endswith("/env") else words
    return []


def _isolating_flag(words: Sequence[str]) -> str:
    """One with which Python ignores PYTHONPATH or sitecustomize."""
    if not re.fullmatch(r"python[\d.]*", Path(words[0]).name):
        return ""
    rest = iter(words[1:])
    for word in rest:
        if not (match := re.fullmatch(r"-([bBdEiIOPqRsSuvx]*)(?:([WXcm])(.*))?", word, re.DOTALL)):
            break
        if flags := set(match[1]) & set("EIS"):
            return f"-{min(flags)}"
        if match[2] in ("c", "m") or word == "-":
            break
        if match[2] and not match[3]:
            next(rest, None)
    return ""


def _has_keyboard() -> bool:
    """Whether Ctrl-C reaches this group of processes."""
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False

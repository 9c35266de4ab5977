"""Reading users' text and writing their results, and the error that tells them what to change."""

import json
import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any

MAX_TEXT_BYTES = 64 << 20


class Error(Exception):
    """The tools cannot do what was asked. The message names the cause and, where there is one, the remedy."""


class NotTextError(Error):
    """The file could be read, but holds something else."""


def optional_module(name: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise Error(f"{purpose} needs {name.partition('.')[0]}: pip install 'tidl-ep[{extra}]'") from error


def read_text(path: Path) -> str:
    """The file's text, whether it was saved as UTF-8, UTF-16 or UTF-32, with line feeds for line ends."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            content = b"" if size > MAX_TEXT_BYTES else file.read(size or MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error
    if max(size, len(content)) > MAX_TEXT_BYTES:
        raise Error(f"{path} is larger than {MAX_TEXT_BYTES >> 20} MB, the limit for a text file")
    # Comments in a legacy code page are harmless; a damaged name is reported by whoever looks it up.
    text = content.decode(json.detect_encoding(content), errors="replace")
    if "\0" in text or (text and not text.strip("\ufffd")):
        raise NotTextError(f"{path} is not a text file, or is damaged: tidl-ep can't decode it; save it as UTF-8")
    return re.sub("\r\n?", "\n", text).replace("\ufeff", "").removesuffix("\x1a")


def write_file(path: Path, content: bytes) -> None:
    """Whole or not at all."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(content)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".tidl-ep-{os.getpid()}")
        try:
            partial.write_bytes(content)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error

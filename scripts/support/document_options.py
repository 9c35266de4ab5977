"""Writes docs/options.md from the table in csrc/runtime/option_table.cc."""

from itertools import groupby
from pathlib import Path

from tidl_ep import _engine

PAGE = Path(__file__).resolve().parents[2] / "docs" / "options.md"

INTRODUCTION = """\
# Provider options

<!-- Written by scripts/support/document_options.py. -->

Both providers take the same dictionary, so the one used for compiling can be passed again for running.

- `None` and empty text mean unset. A bad value raises an exception when the session is opened.
- An unknown key draws a warning that names the nearest known one. Compiling also warns of a denied node that the model
  lacks, and of a denied operator type that does not exist.
- Names are separated by commas, or given as a Python list. `@path` reads them from a file, one to a line, for names
  that hold commas and for lists longer than ONNX Runtime lets a value be.
- The `object_detection:` options, which [detectors](detectors.md) explains, also take -1 for unset.
- Messages go to standard error. `onnxruntime.set_default_logger_severity(3)` leaves only warnings, and 4 none.
- The environment variable `TIDL_EP_ISA` forces a kernel family, such as `scalar`. Results do not depend on it.
"""

TITLES = {"both": "For compiling and running", "compile": "For compiling", "detection": "For compiling a detector"}
KINDS = {"flag": "0 or 1", "real": "number", "text": "text", "names": "names"}


def render() -> str:
    table = _engine.option_table()
    lines = [INTRODUCTION]
    for use, title in TITLES.items():
        lines += [f"## {title}", "", "| Option | Values | Default | Meaning |", "|---|---|---|---|"]
        lines += [
            f"| `{key}` | {allowed or KINDS[kind]} | {default or 'unset'} | {meaning} |"
            for key, its_use, kind, default, allowed, meaning in table
            if its_use == use
        ]
        lines.append("")
    lines += ["## Accepted without effect", "", "Any value is taken, and the session says that it is ignored.", ""]
    lines += ["| Options | Why |", "|---|---|"]
    ignored = [(meaning, key) for key, use, *_, meaning in table if use == "none"]
    for meaning, rows in groupby(ignored, lambda row: row[0]):
        lines.append(f"| {', '.join(f'`{key}`' for _, key in rows)} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())

"""Shows results and notes on a terminal. Names are plain text there, never markup or control codes."""

import json
import logging
import sys
from dataclasses import asdict, is_dataclass

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from .._drawing.svg import printable
from .views import Command, Table, View

_WIDTH_OF_A_PIPE = 1000  # rows stay on one line for grep


def show(view: View) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE)
    for table in view.tables:
        if table.rows:
            console.print(Text(table.title, "bold"), _rendered(table), "", sep="\n")
    for line in view.summary:
        text = Text(f"  {printable(line.text)}", "bold") if isinstance(line, Command) else Text(printable(line))
        console.print(text, soft_wrap=True)


def show_json(result: object) -> None:
    def plain(value: object) -> object:
        return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)

    print(json.dumps(result, default=plain, indent=1))


def tell(kind: str, message: str) -> None:
    print(f"{kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell("note", record.getMessage())


def _rendered(table: Table) -> rich.table.Table:
    rendered = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in table.text_columns:
        rendered.add_column(name, overflow="fold")
    for name in table.number_columns:
        rendered.add_column(name.replace(" ", "\n", 1), justify="right", no_wrap=True)
    marked = set(table.marked_rows)
    for index, row in enumerate(table.rows):
        rendered.add_row(*(Text(printable(cell)) for cell in row), style="yellow" if index in marked else None)
    return rendered

"""Shows results and notes on a terminal. Names are plain text there, never markup or control codes."""

import json
import logging
import sys
from collections.abc import Iterator
from dataclasses import asdict, is_dataclass

import rich.table
from rich.console import Console
from rich.text import Text

from .._drawing.svg import printable
from .views import Command, Table, View

_WIDTH_OF_A_PIPE = 1000  # rows stay on one line for grep


def show_result(result: object, view: View, as_json: bool) -> None:
    if as_json:
        _show_json(result)
    else:
        _show(view)


def _show(view: View) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE)
    for table in view.tables:
        if table.rows:
            console.print(Text(table.title, "bold"))
            for row in _lines(table, console):
                console.print(row, soft_wrap=True)
            console.print()
    for line in view.summary:
        text = Text(f"  {printable(line.text)}", "bold") if isinstance(line, Command) else Text(printable(line))
        console.print(text, soft_wrap=True)


def _show_json(result: object) -> None:
    def plain(value: object) -> object:
        return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)

    print(json.dumps(result, default=plain, indent=1))


def tell(kind: str, message: str) -> None:
    print(f"{kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


class NotePrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell("note", record.getMessage())


def _lines(table: Table, console: Console) -> Iterator[Text]:
    """Prose is wrapped in its column. Beside figures, the name comes last instead, where it may be of any length."""
    headings = table.text_columns + table.number_columns
    order, width = list(range(len(headings))), console.width
    if table.number_columns:
        order, width = [*order[1:], 0], _WIDTH_OF_A_PIPE
    grid = rich.table.Table(box=None, pad_edge=False, header_style="dim")
    for column in order:
        if column < len(table.text_columns):
            grid.add_column(headings[column], overflow="fold")
        else:
            grid.add_column(headings[column].replace(" ", "\n", 1), justify="right")
    marked = set(table.marked_rows)
    for index, row in enumerate(table.rows):
        grid.add_row(*(Text(printable(row[column]), "yellow" if index in marked else "") for column in order))
    for segments in console.render_lines(grid, console.options.update_width(width), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        yield line

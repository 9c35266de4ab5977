from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from . import quantize


@contextmanager
def progress_bar(wanted: bool) -> Iterator[quantize.Progress]:
    """Shows each stage on a terminal, and nothing elsewhere."""
    console = Console(stderr=True)
    if not wanted or not console.is_terminal:
        yield lambda *_: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("Compiling", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)

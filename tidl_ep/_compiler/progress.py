"""Shows how far a compilation is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

Progress = Callable[[str, int, int], None]  # a stage's name, how much of it is done, and of how much


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Progress]:
    """Shows each stage on a terminal, and nothing elsewhere."""
    console = Console(stderr=True)
    if not wanted or not console.is_terminal:
        yield lambda *_: None
        return
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False), *columns, console=console, transient=True
    ) as bar:
        task = bar.add_task("Compiling", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)

"""Lists in `tidl-ep --help` the commands that run without Typer. Their arguments never come this way."""

from typer import Typer

from ..._board_commands import COMMANDS

cli = Typer()

for _name, _function in COMMANDS.items():
    cli.command(_name, help=_function.__doc__)(lambda: None)

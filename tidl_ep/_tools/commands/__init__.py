"""A file for each command: its result, its Python function, its view, and its command line as the Typer `cli`."""

# In the order of `tidl-ep --help`.
MODULES = (
    "calibrate",
    "board",
    "check",
    "compile",
    "run",
    "evaluate",
    "compare",
    "bench",
    "inspect",
    "package",
    "convert",
    "export",
    "import_config",
)

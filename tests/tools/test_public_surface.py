"""What users may rely on. Taking anything from these lists breaks them."""

import subprocess
import sys
from pathlib import Path

import typer

import tidl_ep
from tidl_ep._tools.cli import app

TOOLS = "check compile run evaluate compare bench inspect convert import_config write_report"
TYPES = "Preprocessing Runtime Error Placement Compilation Comparison Benchmark Inspection Conversion Import"
TYPES += " Evaluation Scoring"
SHIPPING = "calibrate package verify Calibration Package Verification"
SHIPPING += " export Export"
PLUGIN = "get_library_path get_ep_name get_ep_names out_of_range finish_calibration"

IMAGES = "--data --mean --scale --bgr --resize --resize-to --pad-value --size --keep-values"
SESSION = "--threads --custom-ops --json"
SCORING = "--labels --max-loss --layout --decoder --classes --label-map --min-score --nms-iou"
CAMERA = "--input-format --frame-size --yuv"
FLAGS = {
    "calibrate": "-o --output --option --frames --min-speedup",
    "exec": "",
    "verify": "",
    "package": f"-o --output --model-folder --task {IMAGES} {SESSION}",
    "check": "--strict --option --custom-ops --html --json",
    "compile": f"-o --output --one-file --bits --target-db --target --option --frames "
    f"{CAMERA} {SCORING} {IMAGES} {SESSION}",
    "run": f"-o --output --top --overlay --option --frames {IMAGES} {SESSION}",
    "evaluate": f"--frames --html {SCORING} {IMAGES} {SESSION}",
    "compare": f"--target-db --no-advice --frames --html {IMAGES} {SESSION}",
    "bench": f"--runs {IMAGES} {SESSION}",
    "inspect": "--shape --target --html --json",
    "convert": "-o --output --weights --shape --from --to --json",
    "export": f"-o --output --profile --keep-float --frames {IMAGES} {SESSION}",
    "import": SESSION,
}
MANUAL = (Path(__file__).parents[2] / "docs/commands.md").read_text()


def test_python_names():
    names = set(f"{TOOLS} {TYPES} {SHIPPING} {PLUGIN}".split())
    assert {name for name in dir(tidl_ep) if not name.startswith("_")} == names
    assert set(tidl_ep.__all__) == names | {"__version__"}
    assert all(callable(getattr(tidl_ep, name)) for name in names)
    assert [name for name in f"{TOOLS} {TYPES} {SHIPPING}".split() if f"`{name}" not in MANUAL] == []


def test_command_line_flags(tidl):
    actual = {
        name: {flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")}
        for name, command in typer.main.get_command(app).commands.items()
    }
    assert actual == {name: set(flags.split()) for name, flags in FLAGS.items()}
    assert [flag for flags in actual.values() for flag in flags if f"`{flag}" not in MANUAL] == []
    assert tidl("--version") == f"tidl-ep {tidl_ep.__version__}\n"


def test_importing_the_package_loads_no_tools():
    code = (
        "import sys, tidl_ep; print(*{'onnx', 'typer', 'rich', 'PIL', 'jinja2', 'tidl_ep._tools'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"

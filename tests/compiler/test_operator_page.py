import runpy
from pathlib import Path

from tidl_ep._compiler.lower.ops import LOWERINGS
from tidl_ep._compiler.read.forms import DEFINITIONS


def test_every_lowering_states_its_limits():
    assert [op_type for (_, op_type), lowering in (LOWERINGS | DEFINITIONS).items() if not lowering.__doc__] == []


def test_the_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/support/document_operators.py"))
    page = script["PAGE"].read_text()
    assert script["table"]() + "\n" in page, "run scripts/support/document_operators.py"

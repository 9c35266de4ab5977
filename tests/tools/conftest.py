import json
import shlex

import pytest

from tidl_ep._tools.cli import main


@pytest.fixture
def tidl(capfd, monkeypatch, tmp_path):
    """Runs a command line in an empty folder. Returns its output, parsed after --json, or a failure's message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIDL_EP_TRACEBACK", "")

    def run(line, status=0):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        out, run.errors = capfd.readouterr()
        assert stop.value.code == status, run.errors
        assert "a fault in tidl-ep" not in run.errors
        return run.errors if status else json.loads(out) if "--json" in line else out

    return run

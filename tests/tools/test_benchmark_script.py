import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import open_session, signal_to_noise

SCRIPT = Path(__file__).parents[2] / "scripts" / "benchmark"


def benchmark(folder, *words):
    command = [sys.executable, SCRIPT, folder / "m.onnx", *words, "--engines", "ort-float", "tidl", "--threads"]
    return subprocess.run(command, capture_output=True, text=True)


def test_signal_to_noise_is_that_of_the_worst_output_on_unseen_frames(tmp_path):
    g = GraphBuilder()
    x = g.conv(g.input([1, 3, 8, 8]), 3, 8)
    model = g.model(g.op("Add", x, 1000.0), g.conv(x, 8, 4))
    onnx.save(model, tmp_path / "m.onnx")
    seen, unseen = (np.stack([frame["x0"] for frame in g.frames(3)]) for _ in range(2))
    unseen[2] *= 2  # clipped, which the calibration frames would not show
    np.savez(tmp_path / "m.npz", x0=seen)
    np.savez(tmp_path / "m.test.npz", x0=[unseen[0], seen[1]])
    assert "frame 1 is also a calibration frame" in benchmark(tmp_path, "--snr").stderr

    np.savez(tmp_path / "m.test.npz", x0=unseen)
    row = benchmark(tmp_path, "--snr", "--keep", tmp_path).stdout.splitlines()[2]
    name, reference, ours = row.strip("| ").split(" | ")
    session = open_session(tmp_path / "m.onnx", tmp_path / "m" / "tidl")
    expected = [run_on_cpu(model, {"x0": frame})[1] for frame in unseen]
    actual = np.array([session.run(None, {"x0": frame})[1] for frame in unseen])
    assert (name, reference) == ("m", "exact")
    assert float(ours) == pytest.approx(signal_to_noise(expected, actual), abs=0.06)


def test_a_peer_that_cannot_take_a_model_leaves_its_cell_empty(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT)
    measure, engines = "ms, 1 thread", ["ort-int8", "xnnpack-int8", "tidl"]
    times = {"a": {"ort-int8": 8, "xnnpack-int8": 4, "tidl": 1}, "b": {"ort-int8": 18, "tidl": 2}}
    figures = {model: {engine: {measure: ms} for engine, ms in row.items()} for model, row in times.items()}
    assert runpy.run_path(SCRIPT / "report.py")["table"](figures, engines, measure).splitlines()[2:] == [
        "| a | 8.00 | 4.00 | 1.00 | 4.00 |",
        "| b | 18.0 |  | 2.00 | 9.00 |",
        "| Geometric mean |  |  |  | 6.00 |",
    ]


@pytest.mark.parametrize(
    ("words", "message"), [(["other/m.onnx"], "must differ"), (["--chart", "c.png"], "needs times")]
)
def test_what_cannot_be_reported_is_refused_before_measuring(words, message, tmp_path):
    assert message in benchmark(tmp_path, *words).stderr

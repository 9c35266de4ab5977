"""Time models on tidl-ep beside its peers, interleaved, through each one's Python call.

Frames come from a .npz file beside each model (model.npz for model.onnx) that holds, for each input, its frames
stacked along a new first axis. Without one they are random. --snr measures on other frames, which it reads in the same
form from model.test.npz. Run nothing else meanwhile.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("NNCF_CI", "1")  # turns its telemetry off

import numpy as np
import report
from engines import ENGINES, PEERS, ConversionError, Frame, Runner
from frames import calibration_frames, unseen_frames

from tidl_ep._tools.diagnosis.noise import Noise

ROUNDS, ROUND_SECONDS, SETTLE_SECONDS = 7, 0.15, 0.1

# A fresh process, so that memory and caches hold nothing of another engine. It prints what it measured.
FOOTPRINT = """
import sys, time, pathlib, numpy, engines, tidl_ep
engine, model, folder = engines.ENGINES[sys.argv[1]], *map(pathlib.Path, sys.argv[2:])
frame, start = dict(numpy.load(folder.parent / "frame.npz")), time.perf_counter()
run = engine.open(model, folder, 1)
opened = time.perf_counter()
run(frame), run(frame)
print(1e3 * (opened - start), int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024)
"""


def median_times(runners: dict[str, Runner], frame: Frame) -> dict[str, float]:
    """Engines take turns, so that a slow spell hits all alike. The pause lets the last one's threads stop spinning."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for name in list(runners) * ROUNDS:
        time.sleep(SETTLE_SECONDS)
        runners[name](frame)
        marks = [time.perf_counter()]
        while marks[-1] - marks[0] < ROUND_SECONDS:
            runners[name](frame)
            marks.append(time.perf_counter())
        times[name] += list(np.diff(marks))
    return {name: 1e3 * float(np.median(seconds)) for name, seconds in times.items()}


def worst_decibels(run: Runner, reference: Runner, frames: list[Frame]) -> float:
    """Of the worst real-valued output, each summed over all frames. NaN if there is none, or if shapes differ."""
    noises: defaultdict[int, Noise] = defaultdict(Noise)
    for frame in frames:
        results = run(frame)
        for position, expected in enumerate(reference(frame)):
            if isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
                if results[position].shape != expected.shape:
                    return np.nan
                noises[position].add(expected, results[position])
    return min((noise.db for noise in noises.values()), default=np.nan)


def footprint(engine: str, model: Path, folder: Path) -> dict[str, float]:
    command = [sys.executable, "-c", FOOTPRINT, engine, model.resolve(), folder.resolve()]
    outputs = [subprocess.check_output(command, cwd=Path(__file__).parent, text=True) for _ in range(3)]
    opening, peak = np.median([[float(word) for word in output.split()[-2:]] for output in outputs], axis=0)
    return {"ms to open": opening, "peak MB": peak}


def latency_name(threads: int) -> str:
    return f"ms, {threads} thread{'s' * (threads > 1)}"


def prepare(engine: str, model: Path, frames: list[Frame], work: Path) -> bool:
    if not (done := work / engine / "prepared").exists():
        done.parent.mkdir(parents=True, exist_ok=True)
        try:
            ENGINES[engine].prepare(model, frames, done.parent)
        except ConversionError as error:
            print(f"{engine} cannot take {model}: {error}", file=sys.stderr)
            return False
        done.touch()
    return True


def measure(model: Path, work: Path, arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    frames = calibration_frames(model, arguments.free_size)
    unseen = unseen_frames(model, frames, arguments.free_size) if arguments.snr else []
    figures: dict[str, dict[str, float]] = {
        name: {} for name in arguments.engines if prepare(name, model, frames, work)
    }
    for threads in arguments.threads:
        runners = {name: ENGINES[name].open(model, work / name, threads) for name in figures}
        for name, milliseconds in median_times(runners, frames[0]).items():
            figures[name][latency_name(threads)] = milliseconds
    if arguments.snr:
        reference = ENGINES["ort-float"].open(model, work, 1)
        for name in (name for name in figures if not ENGINES[name].only_timed):
            figures[name]["dB"] = worst_decibels(ENGINES[name].open(model, work / name, 1), reference, unseen)
    if arguments.footprint:
        np.savez(work / "frame.npz", **frames[0])
        for name in figures:
            figures[name] |= footprint(name, model, work / name)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser("benchmark", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, help="by default all; ort-int7 only with --snr")
    parser.add_argument("--threads", nargs="*", type=int, default=[1, 2], help="with no number, nothing is timed")
    parser.add_argument("--free-size", type=int, default=224, help="the size of random frames where the model has none")
    parser.add_argument("--footprint", action="store_true", help="also measure opening a session, and peak memory")
    parser.add_argument("--snr", action="store_true", help="also measure the worst output's signal to noise")
    parser.add_argument("--keep", type=Path, help="keep the compiled models in this folder, and reuse those it has")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups into this image file")
    arguments = parser.parse_args()
    useful = [name for name, engine in ENGINES.items() if arguments.threads or not engine.only_timed]
    arguments.engines = arguments.engines or [name for name in useful if name != "ort-int7" or arguments.snr]
    if len({model.stem for model in arguments.models}) < len(arguments.models):
        parser.error("the models' file names must differ, since they name the rows and the compiled models")
    if arguments.chart and not (arguments.threads and "tidl" in arguments.engines and {*PEERS} & {*arguments.engines}):
        parser.error("--chart needs times of tidl and of a peer")
    logging.disable(logging.WARNING)
    figures: report.Figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        for model in arguments.models:
            print(f"Measuring {model}", file=sys.stderr)
            figures[model.stem] = measure(model, (arguments.keep or Path(scratch)) / model.stem, arguments)
    for name in dict.fromkeys(name for engines in figures.values() for found in engines.values() for name in found):
        print(report.table(figures, arguments.engines, name), end="\n\n")
    if arguments.chart:
        report.chart(figures, [latency_name(threads) for threads in arguments.threads], arguments.chart)


if __name__ == "__main__":
    main()

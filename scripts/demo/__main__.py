"""Compile ResNet-18 to 8 bits, and compare it with ONNX Runtime's float model on real photos."""

import argparse
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import networks
import numpy as np
import onnx
import onnxruntime as ort
from photos import centre_crop, load_photos, random_crop
from rich.console import Console
from rich.table import Table

import tidl_ep  # noqa: F401  (registers the two providers)

CALIBRATION_FRAMES = 32
TIMED_RUNS = 30


def fetch_network() -> tuple[onnx.ModelProto, dict[int, str]]:
    """The model and the names of its classes, as far as they can be had."""
    print(f"Fetching {networks.WEIGHTS_REPOSITORY} from Hugging Face")
    try:
        model = networks.pretrained_resnet()
    except Exception as error:  # the hub's client and its HTTP library share no narrower class
        print(f"Cannot reach it ({type(error).__name__}). Going on with a small untrained network instead.")
        return networks.untrained_resnet(), {}
    try:
        return model, networks.imagenet_labels()
    except Exception as error:
        print(f"Cannot fetch the names of the classes ({type(error).__name__}). Showing their numbers instead.")
        return model, {}


def open_session(model: Path, provider: str, options: dict[str, Any]) -> ort.InferenceSession:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    providers = {provider: options, "CPUExecutionProvider": {}}
    return ort.InferenceSession(model, settings, list(providers), list(providers.values()))


def predict(session: ort.InferenceSession, frame: np.ndarray) -> np.ndarray:
    return session.run(None, {networks.INPUT: frame})[0][0]


def describe(logits: np.ndarray, labels: dict[int, str]) -> str:
    best = int(logits.argmax())
    return f"{labels.get(best, f'class {best}')} ({1 / np.exp(logits - logits[best]).sum():.0%})"


def report_predictions(names: list[str], exact: np.ndarray, quantized: np.ndarray, labels: dict[int, str]) -> None:
    table = Table("Photo", "Float", "8 bits")
    for name, *results in zip(names, exact, quantized, strict=True):
        table.add_row(name, *(describe(logits, labels) for logits in results))
    Console(markup=False, emoji=False).print(table)
    agreeing = np.sum(exact.argmax(1) == quantized.argmax(1))
    decibels = 10 * np.log10(np.sum(exact**2) / np.sum((exact - quantized) ** 2))
    print(f"Agreement: the same class on {agreeing} of {len(names)} photos; signal to noise {decibels:.1f} dB")


def report_placement(artifacts: Path) -> None:
    """Read from the files in which TI's tools report it too."""
    metadata = dict(line.split("=", 1) for line in (artifacts / "onnxrtMetaData.txt").read_text().splitlines())
    subgraphs, *counts_and_nodes = (artifacts / "allowedNode.txt").read_text().split()
    offloaded = len(counts_and_nodes) - int(subgraphs)
    print(f"Placement: {offloaded} of {metadata['numGraphNodes']} nodes offloaded, in {subgraphs} subgraph(s)")


def report_speed(sessions: list[ort.InferenceSession], frame: np.ndarray) -> None:
    def milliseconds(session: ort.InferenceSession) -> float:
        start = time.perf_counter()
        predict(session, frame)
        return 1000 * (time.perf_counter() - start)

    slow, fast = np.min([[milliseconds(session) for session in sessions] for _ in range(TIMED_RUNS)], axis=0)
    print(f"Speed on one thread: float {slow:.2f} ms, 8 bits {fast:.2f} ms, {slow / fast:.1f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo.sh", description=__doc__)
    parser.add_argument("photos", nargs="?", type=Path, help="a folder of your own photos")
    folder = parser.parse_args().photos
    if folder and not folder.is_dir():
        parser.error(f"{folder} is not a folder")
    if not (photos := load_photos(folder)):
        parser.error(f"{folder} holds no photos")
    network, labels = fetch_network()

    with tempfile.TemporaryDirectory() as work:
        model, artifacts = Path(work, "model.onnx"), Path(work, "artifacts")
        onnx.save(network, model)
        options = {"artifacts_folder": str(artifacts), "advanced_options:calibration_frames": CALIBRATION_FRAMES}

        print(f"Calibrating on {CALIBRATION_FRAMES} mirrored, random crops of {len(photos)} photos")
        compiling = open_session(model, "TIDLCompilationProvider", options)
        random = np.random.default_rng(0)
        for photo in islice(cycle(photos.values()), CALIBRATION_FRAMES):
            predict(compiling, random_crop(photo, random))  # the last one writes the artifacts

        sessions = [open_session(model, name, options) for name in ("CPUExecutionProvider", "TIDLExecutionProvider")]
        frames = [centre_crop(photo) for photo in photos.values()]
        exact, quantized = (np.array([predict(session, frame) for frame in frames]) for session in sessions)
        report_predictions(list(photos), exact, quantized, labels)
        report_placement(artifacts)
        report_speed(sessions, frames[0])


if __name__ == "__main__":
    main()

"""The frames that the benchmarks calibrate and measure on."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
from engines import Frame


def stored_frames(path: Path) -> list[Frame]:
    stacks = dict(np.load(path))
    return [dict(zip(stacks, arrays, strict=True)) for arrays in zip(*stacks.values(), strict=True)]


def calibration_frames(model: Path, free_size: int) -> list[Frame]:
    path = model.with_suffix(".npz")
    return stored_frames(path) if path.exists() else random_frames(model, free_size, seed=0)


def unseen_frames(model: Path, calibration: list[Frame], free_size: int) -> list[Frame]:
    if not (path := model.with_suffix(".test.npz")).exists():
        if model.with_suffix(".npz").exists():
            sys.exit(f"{model}: --snr needs frames that calibration does not see; give them in {path}")
        return random_frames(model, free_size, seed=1)
    frames = stored_frames(path)
    for index, frame in enumerate(frames):
        if any(all(np.array_equal(array, frame.get(name)) for name, array in seen.items()) for seen in calibration):
            sys.exit(f"{path}: frame {index} is also a calibration frame; leave it out")
    return frames


def random_frames(model: Path, free_size: int, seed: int) -> list[Frame]:
    rng, inputs = np.random.default_rng(seed), ort.InferenceSession(model).get_inputs()
    if others := [value.name for value in inputs if value.type != "tensor(float)"]:
        sys.exit(f"{model}: the inputs {others} are not float; give frames in {model.with_suffix('.npz')}")

    def shape(declared: list[int | str | None]) -> list[int]:
        return [size if isinstance(size, int) else free_size if axis else 1 for axis, size in enumerate(declared)]

    return [{value.name: rng.random(shape(value.shape), np.float32) for value in inputs} for _ in range(8)]

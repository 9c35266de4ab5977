"""Count the instructions of one run on emulated Arm cores, for tidl-ep and for ONNX Runtime's int8.

A count is a model of speed, not a time: it knows nothing of caches, or of how long an instruction takes. First run
`scripts/check.sh target`, which installs QEMU and the aarch64 build. Frames are as for the benchmark.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
from engines import compile_with_tidl, quantize_with_ort
from frames import calibration_frames
from onnxruntime.quantization import QuantType

SOURCES = Path(__file__).parent / "emulation"
ARM_ROOT = Path(__file__).resolve().parents[2] / "build/arm/root"
# QEMU's name, and the part number from which ONNX Runtime picks its kernels.
CORES = {
    "cortex-a53": ("cortex-a53", "0xd03"),
    "cortex-a72": ("cortex-a72", "0xd08"),
    "cortex-a76": ("cortex-a76", "0xd0b"),
    "i8mm": ("max,pauth=off,sve=off,sme=off", "0xd49"),
}
ACTIVATIONS = {"ort-uint8": QuantType.QUInt8, "ort-int8": QuantType.QInt8}

Job = dict[str, str | None]


def prepare(model: Path, folder: Path, free_size: int, target: str | None) -> dict[str, Job]:
    """What is already in the folder is used again."""
    frames, frame, artifacts = calibration_frames(model, free_size), folder / "frame.npz", folder / "tidl"
    artifacts.mkdir(parents=True, exist_ok=True)
    np.savez(frame, allow_pickle=False, **frames[0])
    if not any(artifacts.iterdir()):
        compile_with_tidl(model, frames, artifacts, **({"target_cpu": target} if target else {}))
    jobs: dict[str, Job] = {"tidl": {"model": str(model), "artifacts": str(artifacts), "frame": str(frame)}}
    for name, activations in ACTIVATIONS.items():
        if not (quantized := folder / name / "int8.onnx").exists():
            quantized.parent.mkdir(exist_ok=True)
            quantize_with_ort(model, frames, quantized.parent, activation_type=activations)
        jobs[name] = {"model": str(quantized), "artifacts": None, "frame": str(frame)}
    return jobs


def emulate(core: str, jobs: list[Job]) -> list[dict[str, Any]]:
    cpu, part = CORES[core]
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for compiler, library in (("g++", "counter"), ("aarch64-linux-gnu-g++", "clock")):
            build = [compiler, "-shared", "-fPIC", "-O2", f"{SOURCES / library}.cc", "-o", f"{root / library}.so"]
            subprocess.run(build, check=True)
        (root / "count").write_bytes(bytes(8))
        for folder in ("usr", "lib"):
            (root / folder).symlink_to(ARM_ROOT / folder)
        (root / "proc").mkdir()
        (root / "proc/cpuinfo").write_text(re.sub(r"0xd03", part, (ARM_ROOT / "proc/cpuinfo").read_text()))
        variables = {"PYTHONHOME": ARM_ROOT / "usr", "PYTHONPATH": ARM_ROOT / "site", "OPENBLAS_NUM_THREADS": 1}
        environment = os.environ | {key: str(value) for key, value in variables.items()}
        command = ["qemu-aarch64", "-cpu", cpu, "-L", name, "-plugin", f"{root}/counter.so"]
        command += ["-E", f"LD_PRELOAD={root}/clock.so", f"{ARM_ROOT}/usr/bin/python3", "-s", "-P"]
        command += [str(SOURCES / "guest.py"), json.dumps(jobs)]
        printed = subprocess.check_output(command, env=environment | {"INSTRUCTION_COUNTER": f"{root}/count"})
    return [json.loads(line) for line in printed.splitlines()]


def report(core: str, counts: dict[str, dict[str, Any]]) -> None:
    print(f"\n| Millions, {core} | tidl | {' | '.join(ACTIVATIONS)} | Ratio |\n|---|---:|---:|---:|---:|")
    ratios = []
    for model, engines in counts.items():
        totals = [engine["total"] / 1e6 for engine in engines.values()]
        ratios.append(min(totals[1:]) / totals[0])
        print(f"| {model} | {' | '.join(f'{total:.1f}' for total in totals)} | {ratios[-1]:.2f} |")
    print(f"| Geometric mean | | | | {geometric_mean(ratios):.2f} |")
    for model, engines in counts.items():
        for engine, found in engines.items():
            for layer, (work, count) in found["layers"].items():
                print(f"{model:20} {engine:10} {count / 1e6:8.3f}  {work:32} {layer}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--cores", nargs="+", default=list(CORES), choices=CORES)
    parser.add_argument("--target", metavar="CPU", help="compile with this target_cpu")
    parser.add_argument("--layers", action="store_true", help="also each layer; profiling then adds to the totals")
    parser.add_argument("--free-size", type=int, default=224, help="for sizes that a model without frames leaves open")
    parser.add_argument("--keep", type=Path, help="compile once, into KEEP/MODEL/ENGINE")
    arguments = parser.parse_args()
    if not (ARM_ROOT / "site/tidl_ep").exists():
        parser.error("the aarch64 build is missing; run scripts/check.sh target")
    with tempfile.TemporaryDirectory() as scratch:
        folder, profile = arguments.keep or Path(scratch), f"{scratch}/profile" if arguments.layers else None
        jobs = {
            path.stem: prepare(path, folder / path.stem, arguments.free_size, arguments.target)
            for path in arguments.models
        }
        for core in arguments.cores:
            found = iter(emulate(core, [job | {"profile": profile} for own in jobs.values() for job in own.values()]))
            report(core, {model: {engine: next(found) for engine in own} for model, own in jobs.items()})


if __name__ == "__main__":
    main()

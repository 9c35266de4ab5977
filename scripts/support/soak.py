"""Puts the providers through accidents and long use. Exits with 1 if anything but the expected happens."""

import argparse
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))

from support.networks import residual_network
from support.sessions import COMPILE, Refusal, compile_model, open_session

MAX_GROWTH_MIB = 4
MAX_INTERRUPT_SECONDS = 5
TWO_SUBGRAPHS = {"deny_list:layer_name": "middle"}


class Soak:
    def __init__(self, directory: Path) -> None:
        self.model, self.folder, self.earlier = directory / "model.onnx", directory / "artifacts", directory / "earlier"
        proto, self.frames = residual_network(declared=["n", 3, "h", "w"])
        onnx.save(proto, self.model)
        compile_model(self.model, self.earlier, self.frames)
        start = time.monotonic()
        compile_model(self.model, self.folder, self.frames, TWO_SUBGRAPHS)
        self.compile_seconds = time.monotonic() - start
        self.known = {self.result(self.earlier): "old", self.result(self.folder): "new"}
        self.random = random.Random(0)

    def result(self, folder: Path) -> bytes:
        return open_session(self.model, folder).run(None, self.frames[0])[0].tobytes()

    def state(self) -> str:
        try:
            return self.known.get(self.result(self.folder), "anything else")
        except Refusal:
            return "refused"

    def restore_folder(self) -> None:
        shutil.rmtree(self.folder)
        shutil.copytree(self.earlier, self.folder)

    def fork_compilation(
        self, frames: list[dict[str, np.ndarray]], options: dict[str, str] = TWO_SUBGRAPHS
    ) -> multiprocessing.process.BaseProcess:
        def work() -> None:
            try:
                compile_model(self.model, self.folder, frames, options)
            except KeyboardInterrupt:
                os._exit(128 + signal.SIGINT)

        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        return child

    def kills(self, count: int) -> bool:
        """Replacing the files takes a small part of a compilation, so every other kill waits until that is near."""
        states: Counter[str] = Counter()
        nearly_written = self.folder / ".tidl-ep-staging/tempDir/graphvizInfo.txt"
        for index in range(count):
            self.restore_folder()
            child = self.fork_compilation(self.frames)
            while index % 2 and child.is_alive() and not nearly_written.exists():
                time.sleep(0.0005)
            time.sleep(self.random.uniform(0, 0.005 if index % 2 else 1.5 * self.compile_seconds))
            child.kill()
            child.join()
            states[self.state()] += 1
        print(f"{count} compilations killed:", *(f"{states[s]} {s}," for s in ("old", "new", "refused")), end=" ")
        print(states["anything else"], "anything else")
        return not states["anything else"]

    def races(self, count: int) -> bool:
        """Two processes compile into one folder, one as at first and one with two subgraphs, while a third reads it."""
        states: Counter[str] = Counter()
        failures = 0
        self.restore_folder()
        for _ in range(count):
            children = [self.fork_compilation(self.frames, options) for options in ({}, TWO_SUBGRAPHS)]
            while any(child.is_alive() for child in children):
                states[self.state()] += 1
                time.sleep(0.01)
            states[self.state()] += 1
            failures += sum(child.exitcode != 0 for child in children)
        print(f"{count} pairs of compilations raced: {failures} failed, and a reader found {dict(states)}")
        return not failures and set(states) <= {"old", "new"}

    def interrupts(self, count: int) -> bool:
        frames = [{"x0": np.tile(frame["x0"], (1, 1, 20, 20))} for frame in self.frames] * 20
        waits, outcomes = [], set()
        for _ in range(count):
            self.restore_folder()
            child = self.fork_compilation(frames)
            time.sleep(self.random.uniform(0.2, 1))
            start = time.monotonic()
            assert child.pid is not None
            os.kill(child.pid, signal.SIGINT)
            child.join()
            waits.append(time.monotonic() - start)
            outcomes.add((child.exitcode, self.state()))
        print(f"{count} compilations interrupted: ended within {max(waits):.2f} s, with (status, artifacts) {outcomes}")
        return max(waits) < MAX_INTERRUPT_SECONDS and outcomes == {(128 + signal.SIGINT, "old")}

    def changing_shapes(self, count: int) -> bool:
        session = open_session(self.model, self.earlier)

        def run() -> None:
            shape = self.random.randint(1, 3), 3, self.random.randint(1, 48), self.random.randint(1, 48)
            session.run(None, {"x0": np.ones(shape, np.float32)})

        return stays_flat("runs with changing shapes", run, count)

    def sessions(self, count: int) -> bool:
        def calibrate() -> None:
            open_session(self.model, self.folder, provider=COMPILE).run(None, self.frames[0])

        running = stays_flat("execution sessions", lambda: self.result(self.earlier), count)
        return stays_flat("compilation sessions", calibrate, count) and running


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def stays_flat(title: str, action: Callable[[], object], count: int) -> bool:
    """The first fifth fills the caches."""
    sizes = []
    for repeats in count // 5, count - count // 5:
        for _ in range(repeats):
            action()
        sizes.append(resident_mib())
    print(f"{count} {title}: {sizes[0]:.1f} MiB resident after a fifth, {sizes[1]:.1f} MiB at the end")
    return sizes[1] - sizes[0] < MAX_GROWTH_MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    counts = {"kills": 200, "races": 20, "interrupts": 5, "changing_shapes": 10_000, "sessions": 500}
    for name, count in counts.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=count, help="0 skips it")
    arguments = vars(parser.parse_args())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    ort.set_default_logger_severity(4)
    with tempfile.TemporaryDirectory() as directory:
        soak = Soak(Path(directory))
        passed = [getattr(soak, name)(count) for name, count in arguments.items() if count]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()

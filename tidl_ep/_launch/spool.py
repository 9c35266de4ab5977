"""A folder in which any number of processes leave one model and a sample of its frames.

Each frame is on the disk before its run starts, so it does not matter how the program ends.
"""

import hashlib
import json
import os
import random
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from .opening import CUSTOM_OPS, Call, Opening

Feed = dict[str, np.ndarray]


@dataclass(frozen=True)
class Facts:
    """How the program opened the model."""

    path: str
    file: str  # the copy, within the spool
    optimization_level: int
    threads: int
    calls: list[Call]
    libraries: list[str]


class Spool:
    def __init__(self, folder: Path, wanted: int) -> None:
        """It holds at most twice the `wanted` number of frames."""
        self.folder, self._wanted = folder, wanted

    def keep_model(self, opening: Opening) -> None:
        """A copy, since programs also open temporary files."""
        if self.folder.exists():
            return
        draft = Path(tempfile.mkdtemp(prefix=".", dir=self.folder.parent))
        try:
            file = f"model/{opening.key}.{'ort' if opening.content[4:8] == b'ORTM' else 'onnx'}"
            for name in ("model", "frames"):
                (draft / name).mkdir()
            (draft / file).write_bytes(opening.content)
            for name, path in opening.external_files.items():
                (draft / "model" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, draft / "model" / name)
            level, threads = int(opening.settings.graph_optimization_level), opening.settings.intra_op_num_threads
            libraries = [arguments[0] for method, arguments in opening.calls if method == CUSTOM_OPS]
            facts = Facts(opening.path, file, level, threads, opening.rewriting_calls, libraries)
            (draft / "facts.json").write_text(json.dumps(asdict(facts)))
            (draft / "runs").touch()
            with suppress(OSError):  # another process was quicker
                draft.rename(self.folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def offer(self, read: Callable[[], Mapping[str, np.ndarray]]) -> None:
        """Count a run, and keep its frame if it belongs to the sample."""
        # An append is atomic, so it numbers the runs of all threads and processes without a lock.
        with (self.folder / "runs").open("ab", buffering=0) as runs:
            runs.write(b".")
            count = runs.tell()
        if not self._is_in_sample(count - 1, count):
            return
        feed, draft = read(), self.folder / f"frames/{count - 1}.partial"
        with draft.open("wb") as file:
            np.savez(file, np.array(list(feed), str), *feed.values())
        draft.rename(draft.with_suffix(".npz"))
        for number in self._numbers():
            if not self._is_in_sample(number, count):
                (self.folder / f"frames/{number}.npz").unlink(missing_ok=True)

    def give_up(self, reason: str) -> None:
        (self.folder / "obstacle").write_text(json.dumps(reason))

    @property
    def obstacle(self) -> str:
        path = self.folder / "obstacle"
        return json.loads(path.read_text() or '""') if path.exists() else ""

    @property
    def facts(self) -> Facts:
        return Facts(**json.loads((self.folder / "facts.json").read_text()))

    @property
    def runs(self) -> int:
        return (self.folder / "runs").stat().st_size

    def frames(self, most: int) -> list[Feed]:
        """One from each of so many equal stretches of the runs."""
        numbers = self._numbers()
        if len(numbers) > most:
            numbers = [number for number in numbers if number]  # the first run often warms up on made-up data
            edges, choice = [len(numbers) * part // most for part in range(most + 1)], random.Random(0).choice
            numbers = [choice(numbers[edges[part] : edges[part + 1]]) for part in range(most)]
        feeds = []
        for number in numbers:
            # A child that has outlived the program may still be thinning them out.
            with suppress(FileNotFoundError), np.load(self.folder / f"frames/{number}.npz") as arrays:
                names, *values = (arrays[f"arr_{index}"] for index in range(len(arrays)))
                feeds.append(dict(zip(names.tolist(), values, strict=True)))
        return feeds

    def _numbers(self) -> list[int]:
        return sorted(int(name[:-4]) for name in os.listdir(self.folder / "frames") if name.endswith(".npz"))  # noqa: PTH208

    def _is_in_sample(self, number: int, count: int) -> bool:
        """Whenever the sample is full, neighbours pair off and a coin decides which one stays.

        So it stays evenly spread. Keeping every other frame would see only one of two cameras that take turns.
        """
        rounds = ((count - 1) // (2 * self._wanted)).bit_length()
        return all(number >> level & 1 == _coin(level, number >> level + 1) for level in range(rounds))


def _coin(level: int, pair: int) -> int:
    return hashlib.sha256(b"%d %d" % (level, pair)).digest()[0] & 1

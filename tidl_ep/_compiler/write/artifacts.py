"""Write an artifacts folder, and read one for the tools. Inference reads it in csrc/runtime/artifacts.cc.

onnxrtMetaData.txt holds the checksum of every other file that inference needs and is replaced last. So a folder holds
one whole compilation, or is refused.
"""

import errno
import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ... import _engine
from ... import _key_values as key_values
from ..graph import engine
from ..graph.ir import Graph
from ..read.model_files import ModelFiles, hash_text
from .metadata import onnx_names_of, restore_onnx_names
from .record import Record

MANIFEST = "onnxrtMetaData.txt"
TEMP_DIR = "tempDir"

_FORMAT = "1"
_PROGRESS = f"{TEMP_DIR}/calibration_progress.txt"
_STAGING = ".tidl-ep-staging"
_SUBGRAPH_FILE = re.compile(r"subgraph_\d+_tidl_(io_1\.bin|net\.bin(\.layer_info\.txt|_netLog\.txt|\.svg)?)")


# How the execution provider finds a subgraph in a model, and knows it for the same: its `hash`, and for `input0`,
# `output0` and so on the tensor's name, then those that it may have once ONNX Runtime drops Identity nodes. One in a
# body also has that `body`'s label, and `namesRepeat` if its outputs' names alone would not identify it.
Region = key_values.Record


@dataclass(frozen=True)
class Artifacts:
    record: Record
    subgraphs: list[Graph]  # with their ONNX names

    @property
    def outside_bodies(self) -> dict[int, Graph]:
        """By number, the subgraphs whose tensors a session can be asked for."""
        inside = self.record.subgraphs_in_bodies
        return {number: graph for number, graph in enumerate(self.subgraphs) if number not in inside}


def network_name(index: int) -> str:
    return f"subgraph_{index}_tidl_net.bin"


def inference_files(artifacts: Artifacts, regions: Sequence[Region], model: ModelFiles) -> dict[str, bytes]:
    """TI's four kinds of file, by name."""
    record = artifacts.record
    files: dict[str, bytes] = {}
    manifest: dict[str, object] = {"numGraphNodes": len(record.nodes)}
    allowed = [len(regions)]
    for index, (graph, region) in enumerate(zip(artifacts.subgraphs, regions, strict=True)):
        members = [number for number, node in enumerate(record.nodes) if node.subgraph == index]
        allowed += [len(members), *members]
        network = files[network_name(index)] = engine.serialize(graph, onnx_names_of(graph))
        boundary = files[f"subgraph_{index}_tidl_io_1.bin"] = key_values.encode(region).encode()
        inputs, outputs = ([names[0] for key, names in region.items() if side in key] for side in ("input", "output"))
        facts = {
            "subGraphName": f"subgraph_{index}",
            "numInputs": len(inputs),
            "numOutputs": len(outputs),
            "inputIdx": list(range(len(inputs))),
            "inDataNames": inputs,
            "outDataNames": outputs,
            "netChecksum": hash_text(_engine.checksum(network)),
            "ioChecksum": hash_text(_engine.checksum(boundary)),
        }
        manifest |= {f"{index}:{key}": value for key, value in facts.items()}
    for index, fixed in enumerate(model.fixed_sizes):
        manifest |= {f"fixedSize{index}:{key}": value for key, value in asdict(fixed).items()}
    manifest |= {
        "tidlEpFormat": _FORMAT,
        "subgraphCount": len(regions),
        "modelHash": model.hash,
        "externalData": model.external_data,
        "record": record.to_json(),
    }
    manifest["checksum"] = hash_text(_engine.checksum(key_values.encode(manifest).encode()))
    files["allowedNode.txt"] = "".join(f"{number}\n" for number in allowed).encode()
    files[MANIFEST] = key_values.encode(manifest).encode()
    return files


def note_progress(folder: Path, done: int, wanted: int) -> None:
    """Leave word of an unfinished calibration, beside whatever an earlier one left."""
    with _writing(folder) as staging:
        (staging / "progress").write_text(f"{done} of {wanted}\n")
        (staging / "progress").replace(folder / _PROGRESS)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace an earlier compilation. Nothing of it is touched until all of the new one is on the disk."""
    with _writing(folder) as staging:
        (staging / TEMP_DIR).mkdir()
        for name, content in files.items():
            with (staging / name).open("wb") as file:
                file.write(content)
                if not name.startswith(TEMP_DIR):
                    file.flush()
                    os.fsync(file.fileno())
        order = sorted(files, key=lambda name: (not name.startswith(TEMP_DIR), name == MANIFEST))
        _engine.move_into_folder(os.fsencode(folder), os.fsencode(staging), order)
        (folder / _PROGRESS).unlink(missing_ok=True)
        for path in [*folder.iterdir(), *(folder / TEMP_DIR).iterdir()]:
            if _SUBGRAPH_FILE.fullmatch(path.name) and str(path.relative_to(folder)) not in files:
                path.unlink()


def read_artifacts(folder: Path) -> Artifacts:
    """Raises `_engine.Error`, with the execution provider's words, for a folder that it would refuse."""
    record, networks = _engine.read_artifacts(os.fsencode(folder))
    subgraphs = []
    for network in networks:
        graph, metadata = engine.deserialize(network)
        restore_onnx_names(graph, metadata)
        subgraphs.append(graph)
    return Artifacts(Record.from_json(record), subgraphs)


@contextmanager
def _writing(folder: Path) -> Iterator[Path]:
    """Keep other writers out, and provide an empty folder inside the artifacts folder."""
    staging = folder / _STAGING
    try:
        (folder / TEMP_DIR).mkdir(parents=True, exist_ok=True)
        with _locked(folder / TEMP_DIR):
            shutil.rmtree(staging, ignore_errors=True)  # left by a compilation that was killed
            staging.mkdir()
            try:
                yield staging
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        remedy = "free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "make it writable"
        raise _engine.Error(
            f"cannot write to the artifacts folder '{folder}': {error.strerror}; {remedy} or set 'artifacts_folder'"
        ) from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(OSError):  # Some network file systems have no locks. The checksums still expose a mixture.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):  # Closing would not release a lock that a forked child has inherited.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)

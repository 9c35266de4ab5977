"""What a package says about itself. docs/deployment.md describes it."""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any, Self

from .._files import Error

NAME = "package.json"
MAX_BYTES = 4 << 20
_FORMAT = 1


@dataclass(frozen=True)
class Sample:
    """One run, and what it gave when the package was made. Each array is an .npy file."""

    model: str
    artifacts: str  # empty for an EPContext model
    inputs: dict[str, str]
    outputs: dict[str, str]


@dataclass(frozen=True)
class Manifest:
    version: str
    preprocessing: dict[str, Any]  # for the application; the sample's inputs have been through it
    subgraphs: int
    cpu_nodes: int
    sample: Sample
    # Nodes on the CPU provider may round differently on a board, so the subgraphs then also run on stored inputs.
    subgraphs_alone: Sample | None
    files: dict[str, str]  # the SHA-256 of each other file

    def encode(self) -> bytes:
        return json.dumps({"format": _FORMAT, **asdict(self)}, indent=1).encode() + b"\n"

    @classmethod
    def decode(cls, content: bytes) -> Self:
        """Every name of a file in the result stays within the package."""
        try:
            fields = json.loads(content)
        except (ValueError, RecursionError):
            raise Error(f"its {NAME} is not JSON") from None
        if _field(fields, "format", int) != _FORMAT:
            raise Error("it has the format of another tidl-ep; upgrade tidl-ep here")
        files = _texts(fields, "files")
        if strays := [name for name in files if not is_plain_path(name)]:
            raise Error(f"it names the file {strays[0]!r}, which is no path within a package")
        alone = None if fields.get("subgraphs_alone") is None else _sample(fields, "subgraphs_alone", files)
        subgraphs, cpu_nodes = _field(fields, "subgraphs", int), _field(fields, "cpu_nodes", int)
        if subgraphs and cpu_nodes and not alone:
            raise Error(f"its {NAME} has no valid 'subgraphs_alone'")
        head = _field(fields, "version", str), _field(fields, "preprocessing", dict)
        return cls(*head, subgraphs, cpu_nodes, _sample(fields, "sample", files), alone, files)


def is_plain_path(name: str) -> bool:
    return all(part not in ("", ".", "..") for part in name.split("/")) and not re.search(r"[\0\\\ud800-\udfff]", name)


def _sample(fields: object, key: str, files: dict[str, str]) -> Sample:
    own = _field(fields, key, dict)
    sample = Sample(
        _field(own, "model", str), _field(own, "artifacts", str), _texts(own, "inputs"), _texts(own, "outputs")
    )
    named = [sample.model, *sample.inputs.values(), *sample.outputs.values()]
    named += [f"{sample.artifacts}/onnxrtMetaData.txt"] if sample.artifacts else []
    if missing := [name for name in named if name not in files]:
        raise Error(f"it lacks the file {missing[0]!r}")
    if not sample.outputs:
        raise Error("it has no expected output")
    return sample


def _texts(fields: object, key: str) -> dict[str, str]:
    texts = _field(fields, key, dict)
    if not all(isinstance(text, str) for text in texts.values()):
        raise Error(f"its {NAME} has no valid '{key}'")
    return texts


def _field(fields: object, key: str, kind: type) -> Any:
    if not isinstance(fields, dict) or not isinstance(fields.get(key), kind):
        raise Error(f"its {NAME} has no valid '{key}'")
    return fields[key]

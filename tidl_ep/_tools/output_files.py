"""Keeps the tools' results off their inputs, and writes arrays."""

import io
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from .._compiler.read.model_files import ModelFiles
from .._data.folders import list_folder
from .._data.frames import Data, holds_frames
from .._data.image_files import is_image
from .._files import Error, write_file
from .._importers.formats import locate


def files_read(model: Path | None = None, artifacts: Path | None = None, data: Iterable[Path] = ()) -> Iterator[Path]:
    """Also those that the command line does not name: external weights, and what the folders hold."""
    if model:
        yield model
        with suppress(Error):  # which the command itself reports
            request = locate(model)[1]
            yield from filter(None, (request.path, request.weights))
        yield from (model.parent / name for name in ModelFiles.read(model).external_data)
    if artifacts:
        yield from (artifacts, *artifacts.glob("*.bin"), *artifacts.glob("*.txt"))
    for source in data:
        yield from filter(holds_frames, list_folder(source).files)
        yield source


def paths_in(data: Data) -> list[Path]:
    sources = data if isinstance(data, list | tuple) else [data]
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


def refuse_overwriting(path: Path | None, inputs: Iterable[Path | None]) -> None:
    if path is None:
        return
    if path.is_dir():
        raise Error(f"{path} is a folder; name a file to write")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise Error(f"{path} is an input of this command; name another file to write")
    if path.is_file() and is_image(path):  # a list may name it
        raise Error(f"{path} is an image; name another file to write")


def numbers_in(outputs: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    """A model may also return text, sequences and maps."""
    if not isinstance(array := outputs[name], np.ndarray) or array.dtype == object:
        raise Error(f"the output '{name}' is not a tensor of numbers; read it from a script")
    return array


def write_npz(path: Path, frames: Sequence[Mapping[str, np.ndarray]]) -> dict[str, tuple[int, ...]]:
    """An array for each output, whose first axis counts frames; or `name/frame` where shapes vary."""
    arrays = {}
    for name in frames[0]:
        results = [numbers_in(outputs, name) for outputs in frames]
        if len({result.shape for result in results}) == 1:
            arrays[name] = np.stack(results)
        else:
            arrays |= {f"{name}/{index}": result for index, result in enumerate(results)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # numpy.savez would take some names for its own arguments
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    write_file(path, buffer.getvalue())
    return {name: array.shape for name, array in arrays.items()}

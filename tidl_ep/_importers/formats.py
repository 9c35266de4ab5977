"""The table of importers, and the way from a file of any format to an ONNX model."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import onnx

from .._files import Error
from . import editing, onnx_files, tensorflow, tflite
from .caffe import convert as caffe
from .interface import Importer, Request

IMPORTERS = {
    importer.name: importer
    for importer in (
        onnx_files.IMPORTER,
        caffe.IMPORTER,
        tensorflow.IMPORTER,
        tflite.IMPORTER,
    )
}


def importer_by_suffix(path: Path) -> Importer | None:
    return next((importer for importer in IMPORTERS.values() if path.suffix.lower() in importer.suffixes), None)


def convert_model(importer: Importer, request: Request) -> onnx.ModelProto:
    model = importer.convert(request)
    if (request.inputs or request.outputs) and not importer.cuts:
        model = editing.cut(model, request.inputs, request.outputs)
    editing.resize(model, request)
    return model


def locate(path: Path, weights: Path | None = None) -> tuple[Importer, Request]:
    """The importer for a file that a user names, and the files to give it. An unknown suffix means ONNX."""
    for importer in IMPORTERS.values():
        if importer.weights_suffix and path.suffix.lower() == importer.weights_suffix:
            return importer, Request(_beside(path, importer.suffixes[0]), path)
    importer = importer_by_suffix(path) or onnx_files.IMPORTER
    if importer.weights_suffix:
        return importer, Request(path, weights or _beside(path, importer.weights_suffix))
    if weights:
        raise Error(f"{path} holds its own weights, so it takes no file of weights")
    if importer is not onnx_files.IMPORTER:
        with suppress(Error):  # ONNX models were once saved as .pb
            onnx_files.read_onnx(path, weights=False)
            importer = onnx_files.IMPORTER
    return importer, Request(path)


def converted(path: Path) -> bytes | None:
    """The ONNX form of a model, or None if it is ONNX already. A command opens its model often, so the last is kept."""
    importer, request = locate(path)
    if importer is onnx_files.IMPORTER:
        return None
    try:
        states = [file.stat() for file in (request.path, request.weights) if file]
    except OSError as error:
        raise Error(f"cannot read the model {error.filename}: {error.strerror}") from error
    return _serialized(importer, request, *((s.st_dev, s.st_ino, s.st_size, s.st_ctime_ns) for s in states))


def read_model(path: Path, weights: bool = True) -> onnx.ModelProto:
    """In any format. `weights` is whether to read an ONNX model's external ones."""
    content = converted(path)
    return onnx_files.read_onnx(path, weights) if content is None else onnx.load_model_from_string(content)


@lru_cache(maxsize=1)
def _serialized(importer: Importer, request: Request, *_file_states: object) -> bytes:
    return convert_model(importer, request).SerializeToString()


def _beside(path: Path, suffix: str) -> Path:
    """The other file of a pair: that of the same name, or else the only one of its kind in the folder."""
    if not path.is_file():
        raise Error(f"cannot read the model {path}: there is no such file")
    others = sorted(file for file in path.parent.iterdir() if file.suffix.lower() == suffix and file.name[0] != ".")
    for candidates in ([file for file in others if file.stem == path.stem], others):
        if len(candidates) == 1:
            return candidates[0]
    found = f"there are {len(others)} beside it" if others else "there is none beside it"
    raise Error(
        f"{path} needs its {suffix} file, and {found}; give the two files the same name, "
        "or use `tidl-ep convert NETWORK --weights WEIGHTS`"
    )

"""Finds the files that users name, and reads their ONNX models."""

import unicodedata
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from .._files import Error


def find_file(name: str, listed_in: Path) -> Path | None:
    """Look for a file in the working directory, as TI's tools do, and then beside the file that names it."""
    # macOS writes an accent as a character of its own, and other systems join it to its letter.
    spellings = dict.fromkeys((name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)))
    paths = (Path(spelling.replace("\\", "/")) for spelling in spellings)
    for candidate in (folder / path for path in paths for folder in (Path(), listed_in.parent)):
        try:
            if candidate.exists():
                return candidate
        except OSError:  # a name that no file can have
            return None
    return None


def read_onnx(path: Path, weights: bool = True) -> onnx.ModelProto:
    """`weights` is whether to read those that lie in files of their own."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=weights)
    except OSError as error:
        raise Error(f"cannot read the model {path}: {error.strerror}") from error
    except DecodeError:
        model = onnx.ModelProto()
    except (onnx.checker.ValidationError, ValueError) as error:
        raise Error(f"cannot read the weights of {path}: {error}") from error
    if not model.graph.output:
        raise Error(f"{path} is not an ONNX model; `tidl-ep import` converts Caffe, TensorFlow and TFLite models")
    return model

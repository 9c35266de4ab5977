"""Reading the files that users name, and the error that tells them what to change."""

import json
import re
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

MAX_TEXT_BYTES = 64 << 20


class Error(Exception):
    """The tools cannot do what was asked. The message names the cause and, where there is one, the remedy."""


def read_text(path: Path) -> str:
    """The file's text, whether it was saved as UTF-8 or UTF-16, with line feeds for line ends."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MAX_TEXT_BYTES:
        raise Error(f"{path} is larger than {MAX_TEXT_BYTES >> 20} MB, the limit for a text file")
    # Comments in a legacy code page are harmless; a damaged name is reported by whoever looks it up.
    text = content.decode(json.detect_encoding(content), errors="replace")
    if "\0" in text:
        raise Error(f"{path} is not a text file")
    return re.sub("\r\n?", "\n", text).replace("\ufeff", "").removesuffix("\x1a")


def find_file(name: str, listed_in: Path) -> Path | None:
    """Look for a file in the working directory, as TI's tools do, and then beside the file that names it."""
    path = Path(name.replace("\\", "/"))
    for candidate in (path, listed_in.parent / path):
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

"""Reads ONNX models."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from .._files import Error
from .interface import Importer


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
        raise Error(f"{path} is not an ONNX model; other formats are known by their suffixes: .tflite, .prototxt, .pb")
    return model


IMPORTER = Importer("onnx", (".onnx",), lambda request: read_onnx(request.path), channels_last=None)

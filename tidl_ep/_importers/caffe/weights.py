"""Reads a .caffemodel. Only names and blobs are declared; the forks agree on those fields' numbers."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ..._files import Error

_SCHEMA = {
    "Shape": [("dim", 1, "int64")],
    "Blob": [
        *((name, number, "int64") for number, name in enumerate(("num", "channels", "height", "width"), 1)),
        ("data", 5, "float"),
        ("shape", 7, "Shape"),
        ("double_data", 8, "double"),
        ("raw_data_type", 10, "int64"),  # NVIDIA's fork, from which TI's descends
        ("raw_data", 12, "bytes"),
    ],
    "Layer": [("name", 1, "bytes"), ("blobs", 7, "Blob")],
    "OlderLayer": [("name", 4, "bytes"), ("blobs", 6, "Blob")],
    "Net": [("layers", 2, "OlderLayer"), ("layer", 100, "Layer")],
}
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}


@cache
def net_class() -> Any:
    """The message class of a .caffemodel, with every field repeated."""
    file = descriptor_pb2.FileDescriptorProto(name="caffemodel.proto")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field_name, number, kind in fields:
            field = message.field.add(name=field_name, number=number, label="LABEL_REPEATED")
            if kind in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Net"))


def read_weights(path: Path) -> dict[str, list[np.ndarray]]:
    """Each layer's blobs, by the layer's name."""
    try:
        net = net_class().FromString(path.read_bytes())
        layers = [layer for layer in (*net.layer, *net.layers) if layer.name and layer.blobs]
        return {layer.name[0].decode(errors="replace"): [_array(blob) for blob in layer.blobs] for layer in layers}
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error
    except (DecodeError, KeyError, ValueError) as error:
        raise Error(f"{path} is not a .caffemodel file, or is damaged") from error


def _array(blob: Any) -> np.ndarray:
    if blob.raw_data and not (blob.double_data or blob.data):
        values = np.frombuffer(blob.raw_data[0], _RAW_TYPES[(blob.raw_data_type or [1])[0]]).astype(np.float32)
    else:
        values = np.fromiter(blob.double_data or blob.data, np.float32)
    shape = list(blob.shape[0].dim) if blob.shape else [*blob.num, *blob.channels, *blob.height, *blob.width]
    if shape and math.prod(shape) != values.size:
        raise ValueError("a blob's shape and size differ")
    return values.reshape(shape or -1)

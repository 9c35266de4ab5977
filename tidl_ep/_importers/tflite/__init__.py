"""TFLite models: `reader` reads the file, `convert` walks it, and `operators/` writes each operator as ONNX nodes."""

import onnx

from ..interface import Importer, Request


def _convert(request: Request) -> onnx.ModelProto:
    from .convert import convert_tflite  # the schema is slow to import

    return convert_tflite(request)


IMPORTER = Importer("tflite", (".tflite", ".lite"), _convert, channels_last=True, cuts=True)

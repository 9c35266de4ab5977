"""The table of importers."""

from pathlib import Path

from . import onnx_files, tensorflow, tflite
from .caffe import convert as caffe
from .interface import Importer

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

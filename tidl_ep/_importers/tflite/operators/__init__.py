"""TFLite's operators as ONNX nodes. Importing a module registers its converters."""

from . import detection, elementwise, mediapipe, products, reductions, reshaping, slicing, windows  # noqa: F401
from .registry import CONVERTERS

__all__ = ["CONVERTERS"]

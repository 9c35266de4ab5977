"""Obeys TI's prototxt of a detector. Each file takes the result of the one before:

prototxt.py     the file, with the line of every field
description.py  what it and the options ask for: heads, anchors and thresholds
anchors.py      where in the model each anchor's values lie
tail.py         the model with one node in place of its own tail
agreement.py    whether that node decodes as the model's own tail does; planting.py and boxes.py serve it
"""

from collections.abc import Callable

import onnx

from ..._engine import Error
from ..calibrate.recording import Recording
from ..options import Options
from ..partition import Partition
from .agreement import check_agreement
from .description import NotObeyedError, describe
from .tail import Detector, replace_tail


class Detection:
    """A compilation's dealings with the object_detection options. Without them it does nothing."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._detector: Detector | None = None
        self._warnings: list[str] = []

    def rewrite(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """The model to compile. The latest call stands."""
        self._detector, self._warnings = None, []
        try:
            if description := describe(self._options, self._warnings.append):
                self._detector = replace_tail(model, description, self._warnings.append)
        except NotObeyedError as reason:
            self._warnings = [f"the object_detection options have no effect, and the model's own tail runs: {reason}"]
        return self._detector.model if self._detector else model

    def start(self, placement: Partition, warn: Callable[[str], None]) -> None:
        for node, why in placement.refusals.items():
            if node.is_detector:
                raise Error(f"the prototxt's decoding must run in the engine, but {why.reason}")
        for warning in self._warnings:
            warn(warning)

    def check(self, recording: Recording, warn: Callable[[str], None]) -> None:
        if self._detector:
            check_agreement(self._detector, recording, self._options.object_detection_on_mismatch == "error", warn)

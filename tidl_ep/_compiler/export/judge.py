"""Compares a QDQ model with the float one, as ONNX defines both."""

from collections.abc import Sequence

import numpy as np
import onnx

from ..calibrate.subgraph import Feed
from ..read.folding import literal_session
from ..target.accuracy import Figure
from ..target.measures import Disagreement, Noise


class Judge:
    def __init__(self, model: onnx.ModelProto, feeds: Sequence[Feed], libraries: Sequence[str]) -> None:
        session, self._libraries = literal_session(model, libraries), libraries
        self._names = [output.name for output in session.get_outputs()]
        self._feeds = [{entry.name: feed[entry.name] for entry in session.get_inputs()} for feed in feeds]
        self._expected = [session.run(None, feed) for feed in self._feeds]

    def figures(self, model: onnx.ModelProto) -> list[Figure]:
        session = literal_session(model, self._libraries)
        measures: dict[str, Noise | Disagreement] = {}
        for feed, results in zip(self._feeds, self._expected, strict=True):
            for name, expected, actual in zip(self._names, results, session.run(None, feed), strict=True):
                if isinstance(expected, np.ndarray) and expected.dtype != object:
                    measures.setdefault(name, Noise() if expected.dtype.kind == "f" else Disagreement()).add(
                        expected, actual
                    )
        return [
            Figure(name, None, m.db, m.agreement if isinstance(m, Disagreement) else None, True)
            for name, m in measures.items()
        ]

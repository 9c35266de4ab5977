"""A grader's score as the target of a compilation."""

import pickle
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._compiler.target.score import ScoreTarget
from ..sessions import Session, with_progress
from .grader import Grader
from .readings import Outputs


@contextmanager
def score_target(grader: Grader, reference: Session, max_loss: float) -> Iterator[ScoreTarget]:
    """Every trial needs the same truths. They wait in a file, since masks would fill the memory."""
    metric = grader.metric
    with tempfile.TemporaryFile() as file:
        for batch in with_progress(grader.batches, "reading the truth"):
            outputs = {} if grader.labelled else reference.run(batch[0].frame.load(), batch[0].frame.name)
            for sample in batch:
                fit = grader.fit(sample)
                with np.errstate(all="ignore"):
                    if grader.labelled:
                        truth = metric.truth(sample.label, fit)
                    else:
                        truth = metric.as_truth(grader.answer(outputs, sample, fit))
                pickle.dump(zlib.compress(pickle.dumps((fit, truth)), 1), file)

        def score(results: Iterable[Outputs]) -> float:
            file.seek(0)
            tally: Any = metric.new_tally()
            for batch, outputs in zip(grader.batches, results, strict=True):
                for sample in batch:
                    fit, truth = pickle.loads(zlib.decompress(pickle.load(file)))
                    metric.add(tally, truth, grader.answer(outputs, sample, fit))
            return float(metric.scores(tally)[0])

        yield ScoreTarget(score, max_loss, lambda: (batch[0].frame.load() for batch in grader.batches))

"""Rounds weights one input at a time, and lets those not yet rounded make up for the errors so far.

This is the method of GPTQ, in the form that needs one Cholesky factor and no inverse. It keeps the bound of a depth
as it goes: a weight may take only what its set has left, and what it loses is made up for like any other error.
"""

import numpy as np

from ..formats.schemes import SET_LIMIT

BLOCK = 64  # columns whose errors reach the later ones in one matrix product


def round_weights(
    weights: np.ndarray, aims: np.ndarray, limit: int, feedback: np.ndarray | None, sets: np.ndarray | None
) -> np.ndarray:
    """Round [groups, inputs, filters], given in units of their scale, in the order of the inputs.

    Each input is offered its aim, which is its weight unless its set is overfull, plus the errors of earlier inputs
    times `feedback[group, input, earlier inputs]`. `sets` holds each input's set.
    """
    if feedback is None and sets is None:
        return np.clip(np.rint(aims), -limit, limit)
    groups, inputs, filters = weights.shape
    codes, errors = np.empty_like(weights), np.empty_like(weights)
    if sets is not None:
        most = np.full((sets.max() + 1, groups, filters), SET_LIMIT, weights.dtype)
        least = -most
    for start in range(0, inputs, BLOCK):
        end = min(start + BLOCK, inputs)
        offers = aims[:, start:end].copy()
        if feedback is not None:
            offers += feedback[:, start:end, :start] @ errors[:, :start]
        for index in range(start, end):
            code = offers[:, index - start]
            if feedback is not None:
                code += (feedback[:, index, None, start:index] @ errors[:, start:index])[:, 0]
            np.minimum(np.maximum(np.rint(code, out=code), -limit, out=code), limit, out=code)
            if sets is not None:
                above, below = most[sets[index]], least[sets[index]]
                np.minimum(np.maximum(code, below, out=code), above, out=code)
                above -= np.maximum(code, 0)
                below -= np.minimum(code, 0)
            codes[:, index] = code
            np.subtract(weights[:, index], code, out=errors[:, index])
    return codes

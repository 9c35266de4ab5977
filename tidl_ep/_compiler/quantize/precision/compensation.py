"""How much of a layer's weight errors compensated rounding will leave.

One weight makes up for another as far as their inputs go together. The windows of a photograph do so almost wholly, and
the channels deep in a network little.
"""

import numpy as np

from ...._sampling import evenly_spaced
from ...calibrate.survey import Survey
from ...graph.ir import Layer, Tensor
from ...graph.windows import Windows, window_scales
from ..ranges import Formats

FRAMES = 4
WINDOWS_PER_FRAME = 512
LONGEST_FILTER = 288  # a longer one needs more windows than these
DAMPING = 0.02


def uncompensated_shares(survey: Survey, formats: Formats) -> dict[Layer, float]:
    """For the short filters that read those tensors: the share of an input's variance that later ones cannot mimic."""
    readers = survey.graph.consumers()
    samples: dict[Layer, list[np.ndarray]] = {}
    random = np.random.default_rng(0)

    def observe(tensor: Tensor, values: np.ndarray) -> None:
        for layer in readers[tensor] if tensor in formats and values.size else ():
            if (
                layer.has_weights
                and layer.inputs[0] is tensor
                and layer.attributes["weights"][0].size <= LONGEST_FILTER
            ):
                count = max(WINDOWS_PER_FRAME // layer.attributes["groups"], 8)
                windows = Windows(layer, values.shape, count, random).sample(values)
                samples.setdefault(layer, []).append(windows / window_scales(layer, formats[tensor]))

    for frame in evenly_spaced(survey.excerpts, FRAMES):
        survey.executable.run(frame, observe=observe)
    shares = {layer: _share(np.concatenate(parts, axis=1)) for layer, parts in samples.items()}
    return {layer: share for layer, share in shares.items() if share is not None}


def _share(windows: np.ndarray) -> float | None:
    """All groups count as one."""
    groups, count, inputs = windows.shape
    if count < 2 or groups * count < 4 * inputs:
        return None
    rows = (windows - windows.mean(axis=1, keepdims=True)).reshape(-1, inputs).astype(np.float64)
    covariance = rows.T @ rows
    energy = np.trace(covariance)
    if not 0 < energy < np.inf:
        return None
    rising = np.argsort(covariance.diagonal(), kind="stable")
    damped = covariance[np.ix_(rising, rising)] + DAMPING * energy / inputs * np.eye(inputs)
    return float(np.sum(np.linalg.cholesky(damped).diagonal() ** 2) / energy - DAMPING)

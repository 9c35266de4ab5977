"""Measures what formats cost at the outputs, by rounding tensors in the float graph."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from ..._sampling import evenly_spaced
from ..calibrate.probing import Disturbances, Prober
from ..graph.fixed_point import codes_of
from ..graph.ir import FLOAT, Quantization
from ..parallel import in_parallel
from ..progress import Progress
from ..read.source import Value
from .channels import Channels
from .study import Study

Trial = Mapping[Value, Quantization]  # the values to round, with a scale for each channel


class Trials:
    def __init__(self, study: Study, channels: Channels, progress: Progress) -> None:
        self._study, self._channels, self._progress = study, channels, progress
        self._probers = [Prober(survey.graph, survey.statistics) for _, survey in study.parts]

    def unfolded(self, formats: Mapping[Value, Quantization], units: np.ndarray) -> Trial:
        """What those formats will come to once the units are folded in."""
        return {
            value: Quantization(
                form.dtype, (form.scales * units[self._channels.classes_of(value)]).astype(FLOAT), form.zero_points
            )
            for value, form in formats.items()
        }

    def noises(self, trials: Sequence[Trial], frames: int) -> np.ndarray:
        """The mean of up to so many frames. The held-out ones come first, since only they show what the ranges miss."""
        study, totals = self._study, np.zeros(len(trials))
        if not trials:
            return totals
        feeds = (study.held_out[: (frames + 1) // 2] + evenly_spaced(study.used, frames))[:frames]
        for done, feed in enumerate(feeds):
            self._progress("Trying ranges", done, len(feeds))
            for (group, survey), prober in zip(study.parts, self._probers, strict=True):
                clean = prober.clean(survey.excerpt([feed[value.name] for value in group.inputs], done))
                totals += list(
                    in_parallel(partial(prober.noise, clean), map(self._roundings, trials), survey.live_bytes)
                )
        return totals / len(feeds)

    def _roundings(self, trial: Trial) -> Disturbances:
        return {self._study.holders[value].tensor: partial(_rounded, form) for value, form in trial.items()}


def _rounded(form: Quantization, values: np.ndarray) -> np.ndarray:
    codes = codes_of(values, form)
    codes -= form.zero_points.astype(FLOAT)
    return np.multiply(codes, form.scales, out=codes)

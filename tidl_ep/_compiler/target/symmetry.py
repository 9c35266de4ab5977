"""Estimates what one symmetric scale for each tensor costs, beside the default's zero points and channel scales."""

import numpy as np

from ..graph.fixed_point import NARROW, Range, format_for
from ..quantize import Quantizer
from ..quantize.ranges.search import UNBOUNDED, plain_range, search_range


def symmetric_loss_db(quantizer: Quantizer) -> float:
    noises = np.zeros(2)
    for tensor, weight in quantizer.planner.narrow_tensors().items():
        summary, importance = quantizer.survey.statistics[tensor], quantizer.ranges.importance[tensor]
        free = search_range(summary, importance, UNBOUNDED, per_channel=True).span
        tight = Range(
            np.maximum(free.low, -summary.below.first.max()), np.minimum(free.high, summary.above.first.max())
        )
        forms = (
            format_for(plain_range(summary), NARROW, True, quantizer.settings.power_of_two),
            format_for(tight, NARROW),
        )
        errors = np.array([np.sum(importance * summary.active * form.scales.astype(np.float64) ** 2) for form in forms])
        noises += errors * (weight / errors[0] if weight and errors[0] else 1.0)
    return float(10 * np.log10(noises[0] / noises[1])) if noises.all() else 0.0

"""Widens the 8-bit ranges whose rounding the outputs hardly feel, against inputs unlike any calibration frame."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from .sensitivity import Sensitivity

Group = TypeVar("Group")

SHARE = 0.1  # of the outputs' noise, which all widening together may add
MOST_STRETCH = 2.0


def stretches(sensitivities: Mapping[Group, Sensitivity], total_noise: float) -> dict[Group, float]:
    """By how much each group's ranges may grow. Values that lie on their grid, such as pixels, are left on it."""
    allowance = SHARE * total_noise / max(len(sensitivities), 1)
    return {
        group: min(float(np.sqrt(1 + allowance / noise)), MOST_STRETCH)
        for group, (noise, inexact) in sensitivities.items()
        if noise > 0 and inexact > 0.5
    }

"""Compares the boxes of a model's own tail with the prototxt's, and finds the field that is to blame."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .anchors import Anchor
from .description import Description

PIXELS, SHARE = 1.0, 0.02  # tolerated together: older tails count widths from the pixels' centres
_ORDERS = {
    "corners": np.eye(4),
    "y first": np.eye(4)[[1, 0, 3, 2]],
    "centre and size": np.array([[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]]),
    "corner and size": np.array([[1, 0, 0, 0], [0, 1, 0, 0], [-1, 0, 1, 0], [0, -1, 0, 1]]),
}
_HOPELESS = 1e4


class Sample(NamedTuple):
    """One object, before and after its box's values were changed."""

    anchor: Anchor
    ours: np.ndarray  # two rows of corners, in pixels
    theirs: np.ndarray  # two rows of the numbers that changed; fewer than four if the tail clips


class Convention(NamedTuple):
    """How a tail writes a box."""

    order: np.ndarray
    unit: np.ndarray
    bounds: np.ndarray | None

    def error(self, sample: Sample) -> float:
        """In units of what is tolerated."""
        corners = sample.ours if self.bounds is None else np.clip(sample.ours, 0, self.bounds)
        written = corners @ self.order.T
        changed, units = written[0] != written[1], np.abs(self.order) @ self.unit / np.abs(self.order).sum(1)
        if changed.sum() != sample.theirs.shape[1]:
            return _HOPELESS
        tolerated = PIXELS + SHARE * np.max(sample.ours[:, 2:] - sample.ours[:, :2])
        error = np.abs(sample.theirs * units[changed] - written[:, changed]).max(initial=0) / tolerated
        return float(np.nan_to_num(error, nan=_HOPELESS))

    def corners(self, sample: Sample) -> np.ndarray:
        return sample.theirs @ np.linalg.inv(self.order).T * self.unit


def box_disagreement(description: Description, samples: Sequence[Sample]) -> str | None:
    image = np.tile(description.image, 2)
    forms = itertools.product(_ORDERS.values(), (np.ones(4), image), (None, image, image - 1))
    convention = min(map(Convention._make, forms), key=lambda form: np.log1p(list(map(form.error, samples))).sum())
    wrong = [sample for sample in samples if convention.error(sample) > 1]
    if not wrong:
        return None
    if whole := [sample for sample in wrong if sample.theirs.shape[1] == 4]:
        return _blame(description, whole[0], convention.corners(whole[0]))
    head = wrong[0].anchor.head
    has_layout = description.family == "caffe_ssd" and len(head.sizes) > 1
    field = description.block.field("data_layout") if has_layout else head.scaled_by[0]
    return field.says(f"may be at fault: '{head.boxes.tensor}' gives other boxes than in the model's own tail")


def _blame(description: Description, sample: Sample, corners: np.ndarray) -> str:
    """An error that stays as the values change lies in the anchor or the grid, and any other in how they are used."""
    anchor, head = sample.anchor, sample.anchor.head
    ours, theirs = (boxes @ _ORDERS["centre and size"].T for boxes in (sample.ours, corners))
    tolerated = PIXELS + SHARE * ours[:, 2:].max()
    errors = np.abs(theirs - ours).max(0)
    side = 2 + int(errors[2:].argmax()) if errors[2:].max() > tolerated / 2 else int(errors[:2].argmax())
    axis, hint = side % 2, ""
    if side >= 2:
        ratios = theirs[:, side] / ours[:, side]
        is_steady = abs(ratios[0] - ratios[1]) <= SHARE * abs(ratios[0])
        field = anchor.size.fields[axis] if is_steady else head.scaled_by[side]
        if is_steady and description.settings["coding"] != "distance_bins":
            hint = (
                f"; the model's anchor has the {('width', 'height')[axis]} {anchor.size.pixels[axis] * ratios[0]:.4g}"
            )
    else:
        shifts = theirs[:, side] - ours[:, side]
        is_steady = abs(shifts[0] - shifts[1]) <= (PIXELS + abs(shifts[0])) / 4
        field = head.placed_by[axis] if is_steady else head.scaled_by[side]
    written, own = (", ".join(f"{number:.1f}" for number in boxes[0]) for boxes in (sample.ours, corners))
    return field.says(
        f"disagrees with the model: a box of '{head.boxes.tensor}' decodes to ({written}), but in the model's own tail "
        f"to ({own}){hint}"
    )

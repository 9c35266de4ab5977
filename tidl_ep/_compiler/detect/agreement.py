"""Holds a prototxt to the model's own tail.

The heads are those of the calibration frames. The best object of each head is shown to the tail as it was found, and
one is made up for every anchor, so that frames without objects leave nothing unchecked.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ..._engine import Error
from ..._sampling import evenly_spaced
from ..calibrate.recording import Recording
from ..lower.ops.detection import BINS
from .anchors import Anchor
from .boxes import SHARE, Sample, box_disagreement
from .planting import CONFIDENT, Object, Planter, own_tail_of
from .tail import Detector

Heads = Mapping[str, np.ndarray]

MOST_FRAMES = 4
SCORE_TOLERANCE = 0.005
FAINTEST_OBJECT = -3.0  # a logit
DOMINANT = 0.9  # of the cells, which only a background wins
MADE_UP_SIZE = 0.25  # of the image: large enough to measure, and clear of its edges


def check_agreement(detector: Detector, recording: Recording, is_fatal: bool, warn: Callable[[str], None]) -> None:
    tail = own_tail_of(detector)
    names = {value.name for value in tail.inputs} | {v.name for anchor in detector.anchors for v in anchor.sources}
    values = {value for node in recording.graph.nodes for value in node.writes} | set(recording.graph.inputs)
    replay = recording.replay(sorted((v for v in values if v.name in names), key=lambda v: v.name), offloads=False)
    frames = [replay.run(feed) for feed in evenly_spaced(recording.feeds, MOST_FRAMES)]
    finding = next(_Comparison(detector, Planter(detector, tail, frames[0]), frames, warn).findings(), None)
    if finding and is_fatal:
        raise Error(f"{finding}. Correct the prototxt, or set object_detection:on_mismatch to warn to obey it as it is")
    if finding:
        warn(finding)


class _Comparison:
    def __init__(
        self, detector: Detector, planter: Planter, frames: Sequence[Heads], warn: Callable[[str], None]
    ) -> None:
        self._detector, self._planter, self._frames, self._warn = detector, planter, frames, warn
        self._description, self._settings = detector.description, detector.description.settings
        self._labels = [label for label in range(self._settings["classes"]) if label != self._settings["background"]]
        self._background_field = self._description.output_block.field("background_label_id")

    def findings(self) -> Iterator[str]:
        try:
            yield from self._background()
            scored = [anchor for anchor in self._detector.anchors if self._score_changes(anchor).size]
            if scored:
                yield from self._scores(scored[0])
                yield from self._classes(scored[0])
            samples = list(self._samples())
        except Exception as error:  # ONNX Runtime's errors have no common base. A tail need not take a made-up frame
            if "onnxruntime" not in type(error).__module__:
                raise
            scored, samples = [], []
        seen = [sample for sample in samples if sample.theirs.size]
        if not seen:
            self._warn(
                f"the boxes of {self._description.block.path} could not be compared with the model's, whose own tail "
                "does not decode them or ignores a lone object"
            )
            yield from self._input_size()
            yield from self._strides()
        elif finding := box_disagreement(self._description, seen):
            yield from self._input_size()
            yield from self._layout(samples, scored)
            yield finding
        else:
            yield from self._layout(samples, scored)

    def _made_up(self, anchor: Anchor, variant: int = 0) -> Object:
        coding, variances = self._settings["coding"], np.array(anchor.variances)
        wanted = MADE_UP_SIZE * np.array(self._description.image) / anchor.size.pixels
        factors, shifts = np.array([[1.0, 0.9], [0.75, 1.15]][variant]), np.array([[0.3, -0.4], [-0.5, 0.6]][variant])
        if coding == "distance_bins":
            distances = np.array([[1.3, 0.8, 0.6, 1.1], [0.9, 1.2, 1.0, 0.7]][variant])
            box = -((np.arange(BINS) - distances[:, None]) ** 2).ravel()
        elif coding == "yolo_v5":
            box = np.r_[shifts, logit(np.sqrt(np.clip(wanted, 0.1, 3) * factors) / 2)]
        else:
            shifts *= np.minimum(wanted, 1) / 2 if coding == "centre_size" else 1
            box = np.r_[shifts, np.log(np.clip(wanted, 1 / 16, 8) * factors)] / variances
        label = self._labels[len(self._labels) // 2] if self._labels else 0
        middle = np.array(self._description.image) / 2 / anchor.step - anchor.head.offset
        column, row = np.clip(np.floor(middle + 0.5), 0, np.array(anchor.grid) - 1).astype(int).tolist()
        return Object(anchor, (column, row), box, {label: CONFIDENT})

    def _found(self) -> Iterator[Object]:
        """The best object of each head in the calibration frames."""
        best: dict[int, tuple[float, Object]] = {}
        for anchor, frame in ((anchor, frame) for anchor in self._detector.anchors for frame in self._frames):
            logits = frame[anchor.classes.value.name][0, anchor.classes.indices]
            if self._settings["scores"] == "softmax":
                logits = logits - logits.max(0)
            merits = logits[self._labels].max(0, initial=-np.inf)
            if anchor.objectness:
                merits = np.minimum(merits, frame[anchor.objectness.value.name][0, anchor.objectness.indices[0]])
            row, column = map(int, np.unravel_index(merits.argmax(), merits.shape))
            box = frame[anchor.box.value.name][0, anchor.box.indices, row, column]
            if merits[row, column] > best.get(id(anchor.head), (FAINTEST_OBJECT,))[0] and np.isfinite(box).all():
                best[id(anchor.head)] = merits[row, column], replace(self._made_up(anchor), cell=(column, row), box=box)
        return (found for _, found in best.values())

    def _samples(self) -> Iterator[Sample]:
        for first in (*map(self._made_up, self._detector.anchors), *self._found()):
            second = replace(first, box=self._made_up(first.anchor, 1).box)
            theirs = self._planter.changes(first, second)
            if theirs is not None and theirs.shape[1] <= 4 and not _is_raw(theirs[1], second.box):
                yield Sample(first.anchor, np.array([self._planter.decoded(x)[:4] for x in (first, second)]), theirs)

    def _rivalled(self, anchor: Anchor, confidence: float) -> Object:
        """With a second class beside it, which tells a softmax from a sigmoid."""
        found = self._made_up(anchor)
        (label,), background = found.logits, self._settings["background"]
        rival = background if background >= 0 else (label + 1) % self._settings["classes"]
        return replace(found, logits={rival: 1.0} | {label: confidence})

    def _score_changes(self, anchor: Anchor) -> np.ndarray:
        changes = self._planter.changes(self._rivalled(anchor, CONFIDENT), self._rivalled(anchor, CONFIDENT - 0.5))
        return np.zeros(0) if changes is None else changes[0]

    def _scores(self, anchor: Anchor) -> Iterator[str]:
        ours, theirs = self._planter.decoded(self._rivalled(anchor, CONFIDENT))[4], self._score_changes(anchor)
        # A tail may leave the objectness, or the whole conversion, to the application.
        accepted = np.array([ours, ours / expit(CONFIDENT) if anchor.objectness else ours, CONFIDENT])
        if self._labels and np.abs(theirs[:, None] - accepted).min() > SCORE_TOLERANCE:
            field = anchor.head.classes.field if anchor.objectness else self._description.block.field("score_converter")
            yield field.says(f"gives a score of {ours:.3f} where the model's own tail gives {theirs.max():.3f}")

    def _classes(self, anchor: Anchor) -> Iterator[str]:
        found, background = self._made_up(anchor), self._settings["background"]

        def is_reported(label: int) -> bool:
            changes = self._planter.changes(replace(found, logits={}), replace(found, logits={label: CONFIDENT}))
            return changes is None or bool(changes.size)

        for label in self._labels[:1] + self._labels[-1:]:
            if not is_reported(label):
                yield self._background_field.says(f"is {background}, but the model's own tail leaves out class {label}")
        if anchor.objectness and background >= 0 and is_reported(background):
            yield self._background_field.says(
                f"is {background}, which drops a class that the model reports; -1 is none"
            )
        ends = [replace(found, logits={label: CONFIDENT}) for label in self._labels[:1] + self._labels[-1:]]
        labels = self._planter.changes(*ends) if ends else None
        if labels is not None and labels.shape == (2, 1) and (shift := labels[0, 0] - self._labels[0]):
            self._warn(f"the labels will be the classes' indices, as TI's are, but the model's own tail adds {shift:g}")

    def _background(self) -> Iterator[str]:
        background = self._settings["background"]
        if self._settings["scores"] != "softmax" or background < 0 or not self._planter.reports_everywhere(background):
            return
        for label in self._labels[:1] + self._labels[-1:]:
            if not self._planter.reports_everywhere(label):
                yield self._background_field.says(f"is {background}, but the model's own tail leaves out class {label}")
        parts = (anchor.classes for anchor in self._detector.anchors)
        winners = [frame[part.value.name][:, part.indices].argmax(1) for part in parts for frame in self._frames]
        counts = np.bincount(np.concatenate(winners, axis=None))
        if counts.max() > DOMINANT * counts.sum() and counts.argmax() != background:
            finding = f"is {background}, but in the calibration frames class {counts.argmax()} wins nearly everywhere"
            self._warn(self._background_field.says(finding))

    def _layout(self, samples: Sequence[Sample], scored: Sequence[Anchor]) -> Iterator[str]:
        """An object whose score the tail reports, but not its box, has had the two put in different anchors."""
        if self._description.family != "caffe_ssd":
            return
        for anchor in scored:
            first = next((sample for sample in samples if sample.anchor is anchor), None)
            if len(anchor.head.sizes) > 1 and first and not first.theirs.size:
                yield self._description.block.field("data_layout").says(
                    f"pairs the channels of '{anchor.head.boxes.tensor}' and '{anchor.head.classes.tensor}' otherwise "
                    "than the model's own tail"
                )

    def _input_size(self) -> Iterator[str]:
        width, height = self._description.image
        shapes = [value.shape for value in self._detector.inputs if len(value.known_shape or ()) == 4]
        sides = [shape[2:] if (shape[1] or 0) <= 4 else shape[1:3] for shape in shapes]
        if sides and None not in sides[0] and (height, width) not in sides:
            name, ours, theirs = (
                ("in_width", width, sides[0][1]) if width != sides[0][1] else ("in_height", height, sides[0][0])
            )
            yield self._description.block.field(name).says(f"is {ours}, but the model's input has {theirs}")

    def _strides(self) -> Iterator[str]:
        for anchor in self._detector.anchors if self._settings["coding"] == "yolo_x" else ():
            for size, step, field in zip(anchor.size.pixels, anchor.step, anchor.size.fields, strict=True):
                if abs(size - step) > SHARE * step:
                    yield field.says(
                        f"is {size:g}, but for YOLOX it is the stride of '{anchor.head.boxes.tensor}', {step:g}"
                    )


def _is_raw(numbers: np.ndarray, planted: np.ndarray) -> bool:
    """Whether the tail passes a box's values on for the application to decode."""
    candidates = np.r_[planted, expit(planted)]
    return bool(numbers.size) and bool((np.abs(numbers[:, None] - candidates).min(1) < 1e-5).all())

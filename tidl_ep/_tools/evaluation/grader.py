"""Joins a test set, its labels and a way to read the model's outputs."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._data.frames import Frame, at_most
from ..._data.images import Fit, Picture, image_axes
from ..._data.inputs import Input
from ..._data.labels.matching import Key, Labels
from ..._data.labels.sources import LabelSource, folder_classes, listed_classes, read_labels
from ..._data.labels.tables import key_of, read_class_names, read_label_map
from ..._data.notes import some_of
from ..._files import Error
from ..._sampling import evenly_spaced
from ..sessions import FilePath, Session
from .average_precision import AveragePrecision
from .box_lists import prototxt_rows
from .layouts import LAYOUTS, Decoder, choose_reading, decoder_reading, load_decoder
from .mean_iou import MeanIoU
from .metric import Metric
from .numbering import choose_numbering
from .readings import Example, Outputs, chosen_boxes, coco_module
from .top_k import TopK

log = logging.getLogger(__name__)

_MOST_EXAMPLES = 16
_EXAMPLE_BYTES = 8 << 20


@dataclass(frozen=True)
class Scoring:
    """How a model's outputs are read and compared with labels.

    `layout` names the form of the outputs, where they do not show it. `decoder` reads them instead: it gets one image's
    outputs by name and the (width, height) that the network sees. It returns a score for each class, a mask, or rows of
    left, top, right, bottom, score and class in those pixels.
    `classes` is the model's names for its classes, or a file of them.
    `label_map` is a number to add to the labels, or each label's class, or a file of those.
    Boxes below `min_score` are dropped, and of raw ones that overlap by more than `nms_iou` the best is kept.
    """

    layout: str | None = None
    decoder: Decoder | str | None = None
    classes: FilePath | Sequence[str] | None = None
    label_map: int | Mapping[Any, int] | FilePath | None = None
    min_score: float = 0.01
    nms_iou: float = 0.5

    def __post_init__(self) -> None:
        if self.layout is not None and self.layout.partition(":")[0] not in LAYOUTS:
            raise Error(f"the layout '{self.layout}' is none of {', '.join(LAYOUTS)}")
        if self.layout is not None and self.decoder is not None:
            raise Error("give a layout or a decoder, not both")
        for name, value in (("min_score", self.min_score), ("nms_iou", self.nms_iou)):
            if not 0 <= value <= 1:
                raise Error(f"{name} must be from 0 to 1, but is {value}")


class Sample(NamedTuple):
    """One image, or one array's place in a batch."""

    name: str
    frame: Frame
    position: int
    picture: Picture | None
    label: Any = None


class Grader:
    @np.errstate(all="ignore")  # outputs may hold anything
    def __init__(
        self,
        frames: Sequence[Frame],
        target: Input,
        labels: LabelSource | None,
        scoring: Scoring,
        reference: Session,
        limit: int | None = None,
    ) -> None:
        self._target, self._scoring, self._reference = target, scoring, reference
        has_batch = target.intake or len(target.shape or ()) not in (0, 1, 3)
        self._batch = (target.shape[0] or 1) if has_batch and target.shape else 1
        names, label_map = _class_names(scoring.classes), _label_map(scoring.label_map)
        decoder = load_decoder(scoring.decoder) if isinstance(scoring.decoder, str) else scoring.decoder
        samples = [sample for frame in frames for sample in self._samples_of(frame)]
        pictures = [sample.picture for sample in samples]
        known = None if labels is None else read_labels(labels, pictures)

        examples = self._examples(samples)
        self._example = examples[0].outputs
        kind = known.kind if known else None
        self.reading = decoder_reading(decoder, examples) if decoder else choose_reading(examples, scoring.layout, kind)
        if kind not in (None, self.reading.kind):
            raise Error(f"the labels hold {kind}, but the decoder returns {self.reading.kind}")
        if known is None and self.reading.kind == "classes":
            known = listed_classes(pictures) or _own_folders(pictures, self.reading.classes, bool(names))

        count = self.reading.classes
        self.metric: Metric[Any, Any] = TopK(count, names)
        if self.reading.kind == "mask":
            if isinstance(label_map, Mapping) and (words := [key for key in label_map if isinstance(key, str)]):
                raise Error(f"masks hold numbers, but --label-map has the label '{words[0]}'")
            self.metric = MeanIoU(count, names, label_map=label_map)
        elif self.reading.kind == "boxes":
            coco_module("cocoeval")
            self.metric = AveragePrecision(count, names)
        self.labelled = known is not None
        if known:
            samples = self._with_labels(samples, known, label_map)
        by_frame: dict[int, list[Sample]] = {}
        for sample in samples:
            by_frame.setdefault(id(sample.frame), []).append(sample)
        chosen = at_most([group[0].frame for group in by_frame.values()], limit)
        self.batches = [by_frame[id(frame)] for frame in chosen]

    def fit(self, sample: Sample) -> Fit:
        if sample.picture and sample.frame.fit:
            return sample.frame.fit(sample.picture.paths[0], sample.picture.page)
        target, size = self._target, (1, 1)
        if target.intake and target.intake.camera.size:
            return Fit(target.intake.camera.size, target.intake.size, target.intake.window)
        if target.shape is None or None in target.shape[1:]:
            target = replace(target, shape=sample.frame.load()[target.name].shape)
        with suppress(Error):  # an input that is no image can still be classified
            _, _, height, width = image_axes(target)
            size = width or 1, height or 1
        return Fit(size, size, (0, 0, *size))

    def answer(self, outputs: Outputs, sample: Sample, fit: Fit) -> Any:
        share = self._share_of(outputs, sample)
        if (
            self.reading.kind == "boxes"
            and len(share) == 1
            and (rows := prototxt_rows(share, self._example)) is not None
        ):
            return self.metric.answer(chosen_boxes(rows, self._scoring.min_score, None), fit)
        result = self.reading.read(share, fit.seen)
        if self.reading.kind == "boxes":
            overlap = self._scoring.nms_iou if self.reading.overlaps else None
            result = chosen_boxes(result, self._scoring.min_score, overlap)
        return self.metric.answer(result, fit)

    def _samples_of(self, frame: Frame) -> Iterator[Sample]:
        if frame.pictures:
            return (Sample(picture.name, frame, position, picture) for position, picture in enumerate(frame.pictures))
        return (Sample(frame.name + f"[{i}]" * (self._batch > 1), frame, i, None) for i in range(self._batch))

    def _share_of(self, outputs: Outputs, sample: Sample) -> Outputs:
        arrays = {name: x for name, x in outputs.items() if isinstance(x, np.ndarray) and x.dtype.kind in "biuf"}
        if self._batch == 1:
            return arrays
        if odd := [name for name, array in arrays.items() if array.shape[:1] != (self._batch,)]:
            raise Error(
                f"the output '{odd[0]}' has no axis for the batch of {self._batch}; export the model for one image"
            )
        return {name: array[sample.position, None] for name, array in arrays.items()}

    def _float_outputs(self, sample: Sample) -> Outputs:
        return self._reference.run(sample.frame.load(), sample.frame.name)

    def _examples(self, samples: Sequence[Sample]) -> list[Example]:
        """Outputs of fixed shapes show their form at once. A list of boxes may be short or empty."""
        examples: list[Example] = []
        for sample in evenly_spaced(samples, _MOST_EXAMPLES):
            examples.append(Example(self._share_of(self._float_outputs(sample), sample), self.fit(sample).seen))
            if sum(array.nbytes for example in examples for array in example.outputs.values()) > _EXAMPLE_BYTES:
                break
        return sorted(examples, key=lambda example: -sum(array.size for array in example.outputs.values()))

    def _with_labels(
        self, samples: Sequence[Sample], labels: Labels, label_map: int | Mapping[Key, int] | None
    ) -> list[Sample]:
        metric = self.metric
        if missing := [sample.name for position, sample in enumerate(samples) if position not in labels.truths]:
            log.warning("left out for want of a label: %s", some_of(missing))
        kept = [samples[position]._replace(label=label) for position, label in sorted(labels.truths.items())]

        def answers() -> list[tuple[Key, int]]:
            pairs: list[tuple[Key, int]] = []
            for sample in evenly_spaced(kept, _MOST_EXAMPLES):
                outputs, fit = self._float_outputs(sample), self.fit(sample)
                pairs += metric.pairs(sample.label, self.answer(outputs, sample, fit), fit)
            return pairs

        if labels.kind != "mask":
            metric.numbering = numbering = choose_numbering(
                labels, metric.class_names, label_map, metric.classes, answers
            )
            if not metric.class_names:
                metric.class_names = {
                    x: labels.names[key] for key, x in numbering.classes.items() if key in labels.names
                }
            kept = [sample for sample in kept if labels.kind == "boxes" or sample.label in numbering.classes]
        if not kept:
            raise Error("no image has a label that the model has a class for; check --classes and --label-map")
        return kept


def _own_folders(pictures: Sequence[Picture | None], classes: int | None, are_named: bool) -> Labels | None:
    """The data's subfolders, if there is one for each class."""
    folders = {picture.paths[0].absolute().parent for picture in pictures if picture}
    if len(folders) < 2 or len({folder.parent for folder in folders}) > 1:
        return None
    root = min(folders).parent
    if classes in (len(folders), len(folders) + 1 if len(folders) == 1000 else -1) or are_named:
        log.info("the subfolders of %s are taken as classes", root)
        return folder_classes(root, pictures)
    log.info("if the subfolders of %s are classes, give it as --labels too", root)
    return None


def _class_names(source: FilePath | Sequence[str] | None) -> dict[int, str]:
    return read_class_names(Path(source)) if isinstance(source, str | os.PathLike) else dict(enumerate(source or ()))


def _label_map(source: int | Mapping[Any, int] | FilePath | None) -> int | Mapping[Key, int] | None:
    if isinstance(source, Mapping):
        return {key_of(key): int(number) for key, number in source.items()}
    return read_label_map(Path(source)) if isinstance(source, str | os.PathLike) else source

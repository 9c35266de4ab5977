"""Each form of a detector's outputs, holding the same object, is recognised and gives that object."""

import numpy as np
import pytest
from scipy.special import logit

from tidl_ep import Error
from tidl_ep._tools.evaluation.layouts import AmbiguousLayoutError, choose_reading, decoder_reading
from tidl_ep._tools.evaluation.readings import Boxes, Example, chosen_boxes

SIZE = 96, 64
CORNERS, CENTRED, SCORE, CLASS = np.array([20.0, 12, 52, 36]), np.array([36.0, 24, 32, 24]), 0.72, 2
FRACTIONS = CORNERS / (SIZE * 2)
CELLS = [(x, y, s) for s in (8, 16, 32) for y in range(64 // s) for x in range(96 // s)]
CELL = CELLS.index((2, 1, 16))


def rows(count, box, scores, classes=80, rest=0.001, at=CELL):
    table = np.full((count, len(box) + len(scores) - 1 + classes), float(rest))
    table[:, : len(box)] = np.random.default_rng(0).uniform(0.3, 1, (count, len(box))) * box
    table[at, : len(box) + len(scores) - 1], table[at, CLASS - classes] = [*box, *scores[:-1]], scores[-1]
    return table[None]


def levels(table):
    parts = np.split(table[0], np.cumsum([96, 24]) * (table.shape[1] // len(CELLS)))
    return {
        f"p{s}": x.reshape(1, 64 // s, 96 // s, -1).transpose(0, 3, 1, 2)
        for s, x in zip((8, 16, 32), parts, strict=True)
    }


def distances():
    bins = np.zeros((4, 16))
    for side, length in enumerate(np.abs(CORNERS / 16 - [2.5, 1.5] * 2)):
        bins[side, int(length)], bins[side, int(length) + 1] = 1 - length % 1, length % 1
    return np.log(bins.ravel() + 1e-9)


YOLOX = rows(len(CELLS), [0.25, 0.5, np.log(2), np.log(1.5)], [0.9, 0.8])
ANCHORED = logit([0.375, 0.5, np.sqrt(32 / 30) / 2, np.sqrt(24 / 61) / 2])
QUERIES = rows(20, CENTRED / (SIZE * 2), [0], at=3)[..., :4]
NOTHING = rows(20, [], [SCORE], 5, 1e-4, at=3)
NOTHING[0, :, -1] = 1 - NOTHING[0, :, :-1].sum(1)
CASES = [
    ("yolox", {"y": YOLOX}),
    ("yolox", levels(YOLOX)),
    ("yolov5", {"y": rows(3 * len(CELLS), CENTRED, [0.9, 0.8], 3)}),
    ("yolov5", {"y": rows(3 * len(CELLS), CENTRED / (SIZE * 2), [0.9, 0.8])}),
    ("yolov5", {"y": rows(len(CELLS), CENTRED, [0.9, 0.8])}),
    ("yolov5", levels(rows(3 * len(CELLS), ANCHORED, logit([0.9, 0.8]), rest=-9, at=3 * CELL))),
    ("yolov8", {"y": rows(len(CELLS), CENTRED, [SCORE], 3).transpose(0, 2, 1)}),
    ("yolov8", {"y": rows(len(CELLS), CENTRED, [SCORE])}),
    ("yolov8", levels(rows(len(CELLS), distances(), [logit(SCORE)], rest=-9))),
    ("nx6", {"y": np.array([[[*CORNERS, SCORE, CLASS], *[[0] * 6] * 299]])}),
    ("nx6", {"y": np.array([[*CORNERS, SCORE, CLASS]])}),
    ("nx6-paddle", {"y": np.array([[CLASS, SCORE, *CORNERS]]), "count": np.array([1])}),
    ("nx7", {"y": np.array([[0, *CORNERS, CLASS, SCORE]])}),
    ("nx7-ssd", {"y": np.array([[[[0, CLASS, SCORE, *FRACTIONS]]]])}),
    ("boxes", {"boxes": CORNERS[None], "labels": np.array([CLASS]), "scores": np.array([SCORE])}),
    ("boxes", {"dets": np.array([[[*CORNERS, SCORE]]]), "labels": np.array([[CLASS]])}),
    (
        "boxes-yx",
        {
            "a": np.array([[FRACTIONS[[1, 0, 3, 2]], [0, 0, 1, 1]]]),
            "b": np.array([[CLASS, 0.0]]),
            "c": np.array([[SCORE, 0.5]]),
            "d": np.array([1.0]),
        },
    ),
    ("ssd", {"scores": np.roll(NOTHING, 1, 2), "boxes": np.tile(FRACTIONS, (1, 20, 1))}),
    ("detr", {"logits": np.log(NOTHING) + 5, "pred_boxes": QUERIES}),
    ("detr-sigmoid", {"logits": logit(NOTHING[..., :-1]), "pred_boxes": QUERIES}),
]


@pytest.mark.parametrize(("layout", "outputs"), CASES, ids=[layout for layout, _ in CASES])
def test_detectors(layout, outputs):
    reading = choose_reading([Example(outputs, SIZE)], None, None)
    assert (reading.layout, reading.kind) == (layout, "boxes")
    found = chosen_boxes(reading.read(outputs, SIZE), 0.1, 0.5 if reading.overlaps else None)
    np.testing.assert_allclose(np.column_stack(found), [[*CORNERS, SCORE, CLASS]], atol=1e-3)


@pytest.mark.parametrize(
    ("outputs", "choices"),
    [
        ({"y": rows(len(CELLS), CENTRED, [0.9, 0.8], 3)}, ["yolov5", "yolov8"]),
        ({"boxes": FRACTIONS[None], "labels": np.array([1]), "scores": np.array([0.5])}, ["boxes", "boxes-yx"]),
        ({"road": np.ones((1, 2, 64, 96)), "lane": np.ones((1, 2, 64, 96))}, ["mask:road", "mask:lane"]),
        ({"logits": np.ones((1, 10)), "features": np.ones((1, 64, 1, 1))}, ["classes:logits", "classes:features"]),
    ],
)
def test_a_doubt_lists_the_choices(outputs, choices):
    with pytest.raises(AmbiguousLayoutError) as doubt:
        choose_reading([Example(outputs, SIZE)], None, None)
    assert list(doubt.value.choices) == choices and all(choice in str(doubt.value) for choice in choices)
    for choice in choices:
        assert choose_reading([Example(outputs, SIZE)], choice, None).layout == choice.partition(":")[0]


def test_suppression_keeps_to_a_class_and_spares_what_a_dropped_box_covers():
    corners = np.array([[x, 0, x + 10, 10] for x in (0, 3, 6, 0)], float)
    kept = chosen_boxes(Boxes(corners, np.array([0.9, 0.8, 0.7, 0.6]), np.array([0, 0, 0, 1])), 0.1, 0.5)
    assert kept.scores.tolist() == [0.9, 0.7, 0.6]


def test_what_a_decoder_may_return():
    examples = [Example({"y": np.zeros(3)}, SIZE)]
    results = {"boxes": (CORNERS[None], [SCORE], [CLASS]), "classes": np.ones((1, 7)), "mask": np.ones((8, 12), int)}
    for kind, result in results.items():
        assert decoder_reading(lambda outputs, size, result=result: result, examples).kind == kind
    with pytest.raises(Error, match="must return"):
        decoder_reading(lambda outputs, size: "cat", examples)
    with pytest.raises(Error, match=r"decoder failed.*KeyError"):
        decoder_reading(lambda outputs, size: outputs["z"], examples)

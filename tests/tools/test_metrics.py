import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tidl_ep import Preprocessing
from tidl_ep._data.frames import find_frames
from tidl_ep._data.images import Fit
from tidl_ep._data.inputs import Input
from tidl_ep._tools.evaluation.average_precision import AveragePrecision, Truth, _precisions
from tidl_ep._tools.evaluation.mean_iou import MeanIoU
from tidl_ep._tools.evaluation.readings import Boxes, sized
from tidl_ep._tools.evaluation.top_k import TopK


def scene(rng):
    count = rng.integers(0, 7)
    starts = rng.uniform(0, 80, (count, 2))
    truth = Boxes(
        np.hstack([starts, starts + rng.uniform(10, 40, (count, 2))]), np.ones(count), rng.integers(0, 3, count)
    )
    near = truth.where(rng.integers(0, count, 2 * count) if count else np.zeros(0, int))
    classes = np.where(rng.random(2 * count) < 0.2, 3, near.classes)
    found = Boxes(near.corners + rng.normal(0, 1.5, near.corners.shape), rng.random(2 * count), classes)
    return Truth(truth, rng.random(count) < 0.2), found


def by_pycocotools(scenes):
    notes, found = [], []
    for image, (truth, answer) in enumerate(scenes):
        for box, kind, crowd in zip(sized(truth.boxes.corners), truth.boxes.classes, truth.crowds, strict=True):
            notes.append(
                {
                    "id": len(notes) + 1,
                    "image_id": image,
                    "category_id": kind,
                    "bbox": box,
                    "area": 1,
                    "iscrowd": int(crowd),
                }
            )
        rows = zip(sized(answer.corners).tolist(), answer.scores, answer.classes, strict=True)
        found += [{"image_id": image, "category_id": kind, "bbox": box, "score": score} for box, score, kind in rows]
    coco = COCO()
    coco.dataset = {"info": {}, "images": [{"id": i} for i in range(len(scenes))], "annotations": notes}
    coco.dataset["categories"] = [{"id": i} for i in range(4)]
    coco.createIndex()
    judge = COCOeval(coco, coco.loadRes(found), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    return 100 * judge.stats[:3]


def test_ap_and_a_resample_of_it_are_those_of_pycocotools():
    rng, metric = np.random.default_rng(0), AveragePrecision(4, {})
    scenes, tally = [scene(rng) for _ in range(25)], metric.new_tally()
    for truth, found in scenes:
        metric.add(tally, truth, found)
    np.testing.assert_allclose(metric.scores(tally), by_pycocotools(scenes), atol=1e-6)
    weights = rng.multinomial(25, [1 / 25] * 25)
    drawn = [scenes[index] for index in np.repeat(range(25), weights)]
    np.testing.assert_allclose(_precisions(tally, np.float32([weights]))[0], by_pycocotools(drawn), atol=1e-6)
    assert not metric.intervals(tally, tally).any()  # since both sides get the same images


def test_the_interval_of_top_1_holds_the_true_difference():
    rng, metric, held = np.random.default_rng(0), TopK(2, {}), 0
    for _ in range(400):
        before, after = rng.choice([(0, 0), (1, 1), (0, 1), (1, 0)], 150, p=[0.7, 0.2, 0.07, 0.03]).T
        ((low, high),) = metric.intervals(bytearray(before.tolist()), bytearray(after.tolist()))
        held += low <= -4 <= high
    assert 0.92 < held / 400 < 0.985


def test_miou_leaves_out_padding_and_ignored_pixels(tmp_path):
    Image.fromarray(np.uint8([[0, 0, 1, 1], [0, 255, 1, 1]])).resize((8, 4), 0).save(tmp_path / "mask.png")
    metric, fit = MeanIoU(3, {}), Fit((8, 4), (4, 4), (0, 0, 4, 2))
    found, tally = np.array([[0, 1, 1, 1], [0, 1, 1, 2], [1] * 4, [1] * 4]), metric.new_tally()
    planes = np.eye(3, dtype=np.float32)[found].transpose(2, 0, 1)
    truth, answer = metric.truth(tmp_path / "mask.png", fit), metric.answer(planes, fit)
    for _ in range(1500):  # more than the groups that are kept
        metric.add(tally, truth, answer)
    assert metric.scores(tally) == pytest.approx([100 * (2 / 3 + 3 / 5) / 2])
    assert tally.pixels.shape == (3, 1024, 3)


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
@pytest.mark.parametrize("resize_to", [None, (110, 90)])
@pytest.mark.parametrize("turned", [False, True])
def test_boxes_are_mapped_back_to_the_image(resize, resize_to, turned, tmp_path):
    image, exif, box = Image.new("RGB", (300, 180)), Image.Exif(), (120, 60, 180, 100)
    image.paste((255, 0, 0), box)
    exif[274] = 6 if turned else 1
    image.rotate(90 * turned, expand=True).save(path := tmp_path / "a.png", exif=exif)
    target = Input("x", np.dtype("f"), (1, 3, 80, 96))
    (frame,) = find_frames(path, [target], Preprocessing(resize=resize, resize_to=resize_to))
    unread = frame.fit(path, None)
    rows, columns = np.nonzero(frame.load()["x"][0, 0] > 128)
    seen = Boxes(np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]), np.ones(1), np.zeros(1))
    assert frame.fit(path, None) == unread
    np.testing.assert_allclose(AveragePrecision(1, {}).answer(seen, unread).corners, [box], atol=2)

"""Greedy suppression, and the decoding of a detector's heads."""

import numpy as np
from oracle import transcendental


def overlaps(kept, box, limit):
    """Whether the box overlaps one of the rows of `kept` by more than the limit."""
    sides = np.minimum(kept[:, 2:], box[2:]) - np.maximum(kept[:, :2], box[:2])
    shared = np.where(sides > 0, sides, np.float32(0)).prod(1)
    with np.errstate(all="ignore"):
        return (shared / ((kept[:, 2:] - kept[:, :2]).prod(1) + (box[2:] - box[:2]).prod() - shared) > limit).any()


def best_first(scores):
    """Equal scores by rising index, and NaN last."""
    return np.argsort(-scores, kind="stable")


def suppression(boxes, scores, most, limit, threshold, centred):
    first, second = boxes[..., :2], boxes[..., 2:]
    ends = (
        (first - second / 2, first + second / 2) if centred else (np.minimum(first, second), np.maximum(first, second))
    )
    corners, rows = np.concatenate(ends, -1), []
    for image, label in np.ndindex(scores.shape[:2]):
        own, kept = scores[image, label], []
        for index in best_first(own):
            passes = threshold is None or own[index] > threshold
            if passes and len(kept) < most and not overlaps(corners[image, kept], corners[image, index], limit):
                kept.append(index)
        rows += [(image, label, index) for index in kept]
    return np.array(rows, np.int64).reshape(-1, 3)


def softmax(logits):
    weights = transcendental.exp(logits - logits.max(-1, keepdims=True))
    return weights * (1 / np.add.accumulate(weights, -1)[..., -1:])


def decode(coding, values, place, prior):
    """One box, from its four values or its four rows of bins."""
    size, step, offset, variances = np.split(prior, [2, 4, 6])
    place = place + offset
    if coding == "distance_bins":
        distances = np.add.accumulate(np.arange(16, dtype=np.float32) * softmax(values), -1)[:, -1]
        return np.r_[(place - distances[:2]) * step, (place + distances[2:]) * step]
    shift, scale = np.split(values * variances, 2)
    if coding == "yolo_v5":
        shift, scale = 2 * transcendental.sigmoid(shift) - 0.5, 4 * transcendental.sigmoid(scale) ** 2
    else:
        shift, scale = transcendental.sigmoid(shift) if coding == "yolo_v3" else shift, transcendental.exp(scale)
    centre = place * step + shift * size if coding == "centre_size" else (place + shift) * step
    return np.r_[centre - scale * size / 2, centre + scale * size / 2]


def detect(heads, settings):
    """For one image, in the order in which TI states the steps: each class alone, and then the best rows."""
    scores, boxes = [], []
    for (boxed, *sides, scored, first, stride, objects, objectness), prior in zip(
        settings["channels"], settings["priors"], strict=True
    ):
        logits = heads[scored][..., first + stride * np.arange(settings["classes"])]
        own = softmax(logits) if settings["scores"] == "softmax" else transcendental.sigmoid(logits)
        own = own * transcendental.sigmoid(heads[objects][..., [objectness]]) if objects >= 0 else own
        scores += list(own.reshape(-1, settings["classes"]))
        channels = np.add.outer(sides, range(16)) if settings["coding"] == "distance_bins" else sides
        boxes += [(heads[boxed][y, x, channels], np.float32([x, y]), prior) for y, x in np.ndindex(own.shape[:2])]
    flat, classes = np.ravel(scores), settings["classes"]
    passing = [i for i in best_first(flat) if flat[i] >= np.float32(settings["score_threshold"])]
    passing = [i for i in passing if i % classes != settings["background"]][: settings["top_k_all_classes"]]
    kept = {}
    for label in range(classes):
        limit, earlier = np.float32(settings["iou_threshold"]), np.zeros((0, 4), np.float32)
        for index in [i for i in passing if i % classes == label][: settings["top_k"]]:
            box = decode(settings["coding"], *boxes[index // classes])
            if not overlaps(earlier, box, limit):
                earlier, kept[index] = np.vstack([earlier, box]), box
                limit *= np.float32(settings["eta"] if limit > 0.5 else 1)
    best = sorted([i for i in passing if i in kept][: settings["rows"]], key=lambda i: i % classes)
    rows = [[*kept[i] / np.tile(settings["unit"], 2), flat[i], i % classes] for i in best]
    return np.float32(rows + [[-1, -1, -1, -1, 0, -1]] * (settings["rows"] - len(rows)))

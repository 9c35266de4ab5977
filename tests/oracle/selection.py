"""Greedy suppression."""

import numpy as np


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

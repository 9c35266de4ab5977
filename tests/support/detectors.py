"""Small detectors of each family, whose own tails are written from the families' papers, and their prototxts."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto
from support.onnx_graphs import GraphBuilder

WIDTH, HEIGHT, CLASSES, THRESHOLD = 128, 96, 4, 0.6
STRIDES = (16, 32)
YOLO_ANCHORS = {16: [(20, 26), (40, 18)], 32: [(50, 60), (70, 44)]}
FAMILIES = ("ssd", "retinanet", "yolo_v3", "yolo_v5", "yolo_x", "yolo_v8")
_CODINGS = ("CENTER_SIZE",) * 2 + ("CENTER_SIZE_EXP", "CODE_TYPE_YOLO_V5", "CODE_TYPE_YOLO_X", "CODE_TYPE_DIST2BBOX")


@dataclass
class Detector:
    g: GraphBuilder
    model: onnx.ModelProto
    prototxt: str


def anchor_sizes(family, stride):
    if family == "ssd":
        side, root = 1.5 * stride, np.sqrt(2)
        return [(side, side), (side * root,) * 2, (side * root, side / root), (side / root, side * root)]
    if family == "retinanet":
        return [(2 * stride * s / np.sqrt(r), 2 * stride * s * np.sqrt(r)) for r in (0.5, 2) for s in (1, np.sqrt(2))]
    return YOLO_ANCHORS[stride] if family in ("yolo_v3", "yolo_v5") else [(stride, stride)]


def _level(g, family, features, stride):
    """The boxes' corners and the scores of one level, and its lines of the prototxt."""
    sizes = np.array(anchor_sizes(family, stride), float)
    cells = np.array([(x, y) for y in range(HEIGHT // stride) for x in range(WIDTH // stride) for _ in sizes], float)
    count, priors = len(sizes), np.tile(sizes, (len(cells) // len(sizes), 1))

    def head(channels, gain=0.5, bias=0.0):
        return g.op(
            "Conv", features, g.weights(channels, 8, 1, 1) * gain, np.broadcast_to(bias, channels).astype(float)
        )

    def rows(tensor, width):
        return g.op("Reshape", g.op("Transpose", tensor, perm=[0, 2, 3, 1]), [1, -1, width])

    def cut(tensor, start, end):
        return g.op("Slice", tensor, [start], [end], [2])

    def chain(tensor, *steps):
        for op, *operands in steps:
            tensor = g.op(op, tensor, *operands)
        return tensor

    if family in ("yolo_v3", "yolo_v5", "yolo_x"):
        if family == "yolo_x":  # as Megvii exports it, with the sigmoids before the named tensor
            named = g.op("Concat", head(4), g.op("Sigmoid", head(1, 3, 1)), g.op("Sigmoid", head(CLASSES, 3)), axis=1)
        else:
            named = head(count * (5 + CLASSES), np.tile([0.5] * 4 + [3] * (1 + CLASSES), count)[:, None, None, None])
        raw = rows(named, 5 + CLASSES)
        squashed = raw if family == "yolo_x" else g.op("Sigmoid", raw)
        scores = g.op("Mul", cut(squashed, 4, 5), cut(squashed, 5, 5 + CLASSES))
        shift, scale = cut(squashed, 0, 2), g.op("Exp", cut(raw, 2, 4))
        if family == "yolo_v5":
            shift, scale = (
                chain(shift, ("Mul", 2.0), ("Sub", 0.5)),
                chain(cut(squashed, 2, 4), ("Mul", 2.0), ("Pow", 2.0)),
            )
        centres, halves = chain(shift, ("Add", cells), ("Mul", float(stride))), g.op("Mul", scale, priors / 2)
        anchors = "".join(f"anchor_width: {w:g}\nanchor_height: {h:g}\n" for w, h in sizes)
        text = f'yolo_param {{\ninput: "{named}"\n{anchors}}}\n'
    else:
        width = 64 if family == "yolo_v8" else 4
        boxes = head(count * width, bias=np.tile(np.arange(16) / -1.5, 4) if family == "yolo_v8" else 0.0)
        classes = head(count * CLASSES, 3, np.tile([0, 0, 0, 4.0], count) if family == "ssd" else -2.0)
        text, raw = f'box_input: "{boxes}"\nclass_input: "{classes}"\n', rows(boxes, width)
        scores = g.op("Softmax" if family == "ssd" else "Sigmoid", rows(classes, CLASSES))
        if family == "yolo_v8":
            bins = g.op("Softmax", g.op("Reshape", raw, [1, -1, 4, 16]))
            reach = g.op("ReduceSum", g.op("Mul", bins, np.arange(16.0) * stride), [3], keepdims=0)
            return g.op("Add", g.op("Mul", reach, [-1.0, -1, 1, 1]), np.tile((cells + 0.5) * stride, 2)), scores, text
        variances, offset = ((0.1, 0.2), 0.5) if family == "ssd" else ((1.0, 1.0), 0)
        centres = chain(cut(raw, 0, 2), ("Mul", priors * variances[0]), ("Add", (cells + offset) * stride))
        halves = chain(cut(raw, 2, 4), ("Mul", variances[1]), ("Exp",), ("Mul", priors / 2))
        if family == "ssd":
            scores = cut(scores, 0, CLASSES - 1)
            text += f"prior_box_param {{\nmin_size: {1.5 * stride:g}\nmax_size: {3 * stride}\naspect_ratio: 2\n"
            text += f"variance: [0.1, 0.1, 0.2, 0.2]\nstep: {stride}\n}}\n"
    return g.op("Concat", g.op("Sub", centres, halves), g.op("Add", centres, halves), axis=2), scores, text


def _tail(g, boxes, scores, form):
    if form == "dense":
        return [g.op("Concat", boxes, scores, axis=2)]
    scores = g.op("Transpose", scores, perm=[0, 2, 1])
    kept = g.op("NonMaxSuppression", boxes, scores, [99], [0.45], [THRESHOLD])
    best, labels = g.op("GatherND", scores, kept), g.op("Gather", kept, 1, axis=1)
    boxes = g.op("Gather", g.op("Squeeze", boxes, [0]), g.op("Gather", kept, 2, axis=1))
    if form == "three":
        return [g.op("Clip", g.op("Div", boxes, np.tile([WIDTH, HEIGHT], 2) * 1.0), 0.0, 1.0), labels, best]
    scored = g.op("Concat", boxes, g.op("Unsqueeze", best, [1]), axis=1)
    if form == "two":
        return [g.op("Unsqueeze", scored, [0]), g.op("Unsqueeze", labels, [0])]
    return [g.op("Concat", scored, g.op("Cast", g.op("Unsqueeze", labels, [1]), to=TensorProto.FLOAT), axis=1)]


def detector(family, form="two"):
    """`form` is "one", "two" or "three" outputs behind a suppression, or "dense" for none."""
    g = GraphBuilder()
    image = g.input([1, 3, HEIGHT, WIDTH])
    levels = []
    for stride in STRIDES:
        features = g.op("Conv", image, g.weights(8, 3, 2, 2) * 1.7, strides=[stride] * 2)
        levels.append(_level(g, family, g.op("Relu", features), stride))
    boxes, scores, texts = zip(*levels, strict=True)
    outputs = _tail(g, g.op("Concat", *boxes, axis=1), g.op("Concat", *scores, axis=1), form)
    block = {"ssd": "caffe_ssd", "yolo_v8": "caffe_ssd", "retinanet": "tidl_retinanet"}.get(family, "tidl_yolo")
    text = f'name: "test"\n{block} {{\nin_width: {WIDTH}\nin_height: {HEIGHT}\n{"".join(texts)}'
    text += "".join(f'output: "{name}"\n' for name in outputs)
    text += "score_converter: SIGMOID\n" * (family in ("retinanet", "yolo_v8"))
    if family == "retinanet":
        text += "x_scale: 1\ny_scale: 1\nwidth_scale: 1\nheight_scale: 1\n"
        text += "anchor_param {\naspect_ratio: [0.5, 2]\noctave_base_scale: 2\nscales_per_octave: 2\n}\n"
    text += f"detection_output_param {{\nnum_classes: {CLASSES}\n"
    text += f"background_label_id: {CLASSES - 1 if family == 'ssd' else -1}\n"
    text += f"nms_param {{\nnms_threshold: 0.45\ntop_k: 200\n}}\ncode_type: {_CODINGS[FAMILIES.index(family)]}\n"
    return Detector(g, g.model(*outputs), text + f"keep_top_k: 150\nconfidence_threshold: {THRESHOLD}\n}}\n}}\n")

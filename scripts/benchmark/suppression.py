"""Times NonMaxSuppression on 8,400 boxes of 80 classes, beside the CPU provider. It needs no data.

Usage: python scripts/benchmark/suppression.py
"""

import tempfile
import timeit

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

import tidl_ep  # noqa: F401  (registers the providers)

BOXES, CLASSES, OBJECTS = 8400, 80, 20


def scene() -> tuple[np.ndarray, np.ndarray]:
    """Clusters of confident boxes around a few objects, and faint scores everywhere, of which 2 % pass 0.001."""
    rng = np.random.default_rng(0)
    boxes = np.c_[rng.uniform(0, 640, (BOXES, 2)), rng.lognormal(4, 0.7, (BOXES, 2))]
    logits = rng.normal(-11, 2, (BOXES, CLASSES))
    for members in rng.permutation(BOXES)[: OBJECTS * 10].reshape(OBJECTS, 10):
        boxes[members] = boxes[members[0]] * rng.normal(1, 0.01, (10, 4))
        logits[members, rng.integers(CLASSES)] = rng.normal(0.5, 1, 10)
    return boxes[None].astype(np.float32), (1 / (1 + np.exp(-logits))).T[None].astype(np.float32, order="C")


def model(threshold: float) -> bytes:
    shapes = {"boxes": (1, BOXES, 4), "scores": (1, CLASSES, BOXES)}
    settings = {"most": np.int64([300]), "overlap": np.float32([0.45]), "threshold": np.float32([threshold])}
    graph = helper.make_graph(
        [helper.make_node("NonMaxSuppression", [*shapes, *settings], ["rows"], center_point_box=1)],
        "suppression",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()],
        [helper.make_tensor_value_info("rows", TensorProto.INT64, (None, 3))],
        list(map(numpy_helper.from_array, settings.values(), settings)),
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def measure(threshold: float, feed: dict[str, np.ndarray]) -> str:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        options = [{"artifacts_folder": folder, "advanced_options:calibration_frames": 1}]
        ort.InferenceSession(model(threshold), settings, ["TIDLCompilationProvider"], options).run(None, feed)
        ours = ort.InferenceSession(model(threshold), settings, ["TIDLExecutionProvider"], options)
    theirs = ort.InferenceSession(model(threshold), settings, ["CPUExecutionProvider"])
    (rows,) = ours.run(None, feed)
    np.testing.assert_array_equal(rows, theirs.run(None, feed)[0])
    times = (min(timeit.repeat(lambda s=s: s.run(None, feed), number=1, repeat=20)) for s in (ours, theirs))
    passing = np.count_nonzero(feed["scores"] > threshold)
    return f"| {threshold:g} | {passing:,} | {len(rows):,} | " + " | ".join(f"{1e3 * t:.2f}" for t in times) + " |"


if __name__ == "__main__":
    ort.set_default_logger_severity(3)
    frame = dict(zip(("boxes", "scores"), scene(), strict=True))
    print("| Threshold | Scores that pass | Rows | tidl-ep, ms | CPU provider, ms |\n|---|---|---|---|---|")
    for value in (0.25, 0.01, 0.001, 0.0):
        print(measure(value, frame))

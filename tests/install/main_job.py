"""Compiles and runs a small network with the installed package. The arguments are modules to import first, in order."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
network (float[1, 3, 16, 16] x) => (float[1, 8, 16, 16] y) {
    features = Conv <pads = [1, 1, 1, 1]> (x, weights)
    y = Relu(features)
}
"""


def model_and_frames():
    import numpy as np
    import onnx

    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(MODEL)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(random.normal(size=(8, 3, 3, 3)).astype("f"), "weights")
    )
    frames = [{"x": random.random((1, 3, 16, 16), np.float32)} for _ in range(4)]
    return model, frames


def main():
    for name in sys.argv[1:]:
        import_module(name)
    import numpy as np
    import onnx
    import onnxruntime as ort

    import tidl_ep

    assert Path(tidl_ep.get_library_path()).is_relative_to(sys.prefix)
    model, frames = model_and_frames()

    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.onnx"
        onnx.save(model, path)
        options = [{"artifacts_folder": f"{folder}/artifacts", "advanced_options:calibration_frames": len(frames)}, {}]
        session = ort.InferenceSession(path, None, ["TIDLCompilationProvider", "CPUExecutionProvider"], options)
        for frame in frames:
            session.run(None, frame)
        assert Path(folder, "artifacts/allowedNode.txt").read_text().split() == ["1", "2", "0", "1"]
        session = ort.InferenceSession(path, None, ["TIDLExecutionProvider", "CPUExecutionProvider"], options)
        [actual] = session.run(None, frames[0])
        [expected] = ort.InferenceSession(path, None, ["CPUExecutionProvider"]).run(None, frames[0])

    # No error at all would mean that the network ran in float.
    assert 0 < np.abs(actual - expected).max() < 0.05 * expected.max()
    print(f"passed with onnxruntime {ort.__version__} and NumPy {np.__version__}, importing {sys.argv[1]} first")


if __name__ == "__main__":
    main()

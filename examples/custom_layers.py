"""Compiles and runs a network with a custom layer between two convolutions. See docs/custom-layers.md.

python custom_layers.py                      the model defines the layer as an ONNX function
python custom_layers.py ./libcustom_op.so    a library computes it
"""

import sys
import tempfile

import numpy as np
import onnx
import onnxruntime as ort

import tidl_ep  # noqa: F401  (registers the providers)

NETWORK = """
<ir_version: 9, opset_import: ["": 18, "example": 1]>
network (float[1, 3, 32, 32] image) => (float[1, 4, 32, 32] result) {
    features = Conv<pads = [1, 1, 1, 1]>(image, first)
    shrunk = example.SoftShrink(features)
    result = Conv<pads = [1, 1, 1, 1]>(shrunk, second)
}
"""

FUNCTION = """
<domain: "example", opset_import: ["": 18]>
SoftShrink (x) => (y) {
    high = Constant<value_float = 0.25>()
    low = Neg(high)
    clipped = Clip(x, low, high)
    y = Sub(x, clipped)
}
"""


def main(library: str | None = None) -> None:
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model(NETWORK if library else NETWORK + FUNCTION)
    for name, shape in {"first": (16, 3, 3, 3), "second": (4, 16, 3, 3)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.normal(0, 0.2, shape).astype("f"), name))
    frames = [{"image": rng.uniform(-1, 1, (1, 3, 32, 32)).astype("f")} for _ in range(4)]

    def open_session(provider: str, options: dict[str, object]) -> ort.InferenceSession:
        settings = ort.SessionOptions()
        if library:
            settings.register_custom_ops_library(library)
        return ort.InferenceSession(model.SerializeToString(), settings, [(provider, options)])

    with tempfile.TemporaryDirectory() as folder:
        options = {"artifacts_folder": folder, "advanced_options:calibration_frames": len(frames)}
        compiler = open_session("TIDLCompilationProvider", options)
        for frame in frames:
            compiler.run(None, frame)
        (result,) = open_session("TIDLExecutionProvider", options).run(None, frames[0])

    (expected,) = open_session("CPUExecutionProvider", {}).run(None, frames[0])
    print(f"{20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(result - expected)):.1f} dB against float")


if __name__ == "__main__":
    main(*sys.argv[1:])

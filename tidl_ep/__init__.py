"""Run ONNX vision networks in fixed point, as a plugin of stock ONNX Runtime."""

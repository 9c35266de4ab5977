"""The file that takes a compiled model to a board, and its check there, which needs only NumPy and ONNX Runtime."""

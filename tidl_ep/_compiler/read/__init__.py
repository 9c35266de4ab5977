"""Reads the model as ONNX Runtime shows it, and works out each value's type, shape and, if it is constant, content."""

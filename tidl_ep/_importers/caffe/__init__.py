"""Converts Caffe models to ONNX."""

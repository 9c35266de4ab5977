"""Turns the models that users bring into ONNX. `formats.py` has the table of importers."""

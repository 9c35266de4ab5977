"""Reaches the ONNX Runtime sessions of a program that knows nothing of us, and of every Python that it starts.

There, startup/sitecustomize.py loads this folder under a name of its own. So it imports nothing from the rest of the
package: that Python need not have tidl-ep installed, and registering the providers would change what the program sees.
"""

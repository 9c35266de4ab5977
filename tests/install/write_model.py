"""Writes the main job's model and frames into the two files that the arguments name."""

import sys

import numpy as np
import onnx
from main_job import model_and_frames

if __name__ == "__main__":
    model, frames = model_and_frames()
    onnx.save(model, sys.argv[1])
    np.save(sys.argv[2], [frame["x"] for frame in frames])

"""Stands for a user's program, which knows nothing of tidl-ep. The arguments are a model and its frames."""

import sys
from hashlib import sha256

import numpy as np
from onnxruntime import InferenceSession

if __name__ == "__main__":
    session = InferenceSession(sys.argv[1])
    for frame in np.load(sys.argv[2]):
        print(session.get_providers()[0], sha256(session.run(None, {"x": frame})[0]).hexdigest())

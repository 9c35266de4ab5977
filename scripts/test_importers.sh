#!/usr/bin/env bash
# Tests the Caffe, TensorFlow and TFLite importers against OpenCV 4 and TensorFlow. Arguments go to pytest.
source "$(dirname "$0")/environment.sh"

# TensorFlow is large and pins its dependencies, so it gets an environment of its own.
export TIDL_VENV=build/importers-venv
install_project test,tensorflow
pip install --quiet "opencv-python-headless>=4.8,<5" # 5 no longer reads Caffe models
python -c "import cv2, tf2onnx" # or the tests would skip themselves
python -m pytest tests/tools/peers "$@"

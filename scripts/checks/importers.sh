#!/usr/bin/env bash
# Tests the Caffe and TensorFlow importers against OpenCV 4 and TensorFlow. Arguments go to pytest.
source "$(dirname "$0")/../support/environment.sh"

# TensorFlow is large and pins its dependencies, so it gets an environment of its own.
install_project test
# Only the dependencies go into the second environment, which imports the project from this folder.
mapfile -t requirements < <(python -c 'import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
extras = project["optional-dependencies"]
print(*project["dependencies"], *extras["test"], *extras["tensorflow"], sep="\n")')
TIDL_VENV=build/importers-venv activate_environment
pip install --quiet "${requirements[@]}"
pip install --quiet "opencv-python-headless>=4.8,<5" # 5 no longer reads Caffe models
python -c "import cv2, tf2onnx" # or the tests would skip themselves
python -m pytest tests/tools/peers "$@"

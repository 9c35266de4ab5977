#!/usr/bin/env bash
# Tests the TFLite importer against LiteRT, also on real models from MediaPipe's wheel. Arguments go to pytest.
source "$(dirname "$0")/../support/environment.sh"

install_project test,demo
pip install --quiet ai-edge-litert atheris
models=build/mediapipe
if [[ ! -d $models/mediapipe ]]; then
  pip install --quiet --no-deps --only-binary :all: --python-version 3.11 --target "$models" mediapipe==0.10.14
  find "$models/mediapipe" -name '*.tflite' -exec cp {} "$models" \;
fi
TFLITE_MODELS=$models python -m pytest -q tests/tools/peers/litert.py "$@"
PYTHONPATH=tests python tests/fuzz/readers.py tflite -runs=1000 -seed=1 -verbosity=0

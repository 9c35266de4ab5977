#!/usr/bin/env bash
# Usage: scripts/support/fuzz_python.sh import_config|image_list|labels|caffe|tflite|ranges|model_folder|package|detector_prototxt
# [LIBFUZZER_FLAG...], by default for ten minutes. The corpus and any findings are kept in build/fuzz/.
source "$(dirname "$0")/environment.sh"

install_project test
pip install --quiet atheris
PYTHONPATH=tests python tests/fuzz/readers.py "$@"

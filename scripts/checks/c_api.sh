#!/usr/bin/env bash
# Tests what needs ONNX Runtime's C headers and library, which its wheels lack: our declaration of its interface, the
# C example and the custom-operator example. They come from conda-forge, unless $ONNXRUNTIME_ROOT names a copy.
source "$(dirname "$0")/../support/environment.sh"

if [[ -z ${ONNXRUNTIME_ROOT:-} ]]; then
  export ONNXRUNTIME_ROOT=$PWD/build/onnxruntime-cpp
  if [[ ! -e $ONNXRUNTIME_ROOT/lib/libonnxruntime.so ]]; then
    command -v micromamba >/dev/null || die "install micromamba, or set ONNXRUNTIME_ROOT to ONNX Runtime 1.24 or later"
    micromamba create --yes --quiet --prefix "$ONNXRUNTIME_ROOT" --override-channels --channel conda-forge \
      'onnxruntime-cpp=1.24.2=*cpu*'
  fi
fi

install_project test
python -m pytest -rP tests/provider/c_api.py "$@"

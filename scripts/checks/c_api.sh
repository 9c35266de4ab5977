#!/usr/bin/env bash
# Tests what needs ONNX Runtime's C headers and library, which its wheels lack: our declaration of its interface, the
# C and C++ examples, TI's C functions and the CMake package. They come from conda-forge, unless
# $ONNXRUNTIME_ROOT names a copy.
source "$(dirname "$0")/../support/environment.sh"

if [[ -z ${ONNXRUNTIME_ROOT:-} ]]; then
  export ONNXRUNTIME_ROOT=$PWD/build/onnxruntime-cpp
  if [[ ! -e $ONNXRUNTIME_ROOT/lib/libonnxruntime.so ]]; then
    command -v micromamba >/dev/null || die "install micromamba, or set ONNXRUNTIME_ROOT to ONNX Runtime 1.24 or later"
    micromamba create --yes --quiet --prefix "$ONNXRUNTIME_ROOT" --override-channels --channel conda-forge \
      'onnxruntime-cpp=1.24.2=*cpu*'
  fi
  # Only for its headers, which have the profiler. The channel has this version only as a CUDA build.
  export ONNXRUNTIME_NEWER_ROOT=$PWD/build/onnxruntime-headers
  if [[ ! -d $ONNXRUNTIME_NEWER_ROOT/include ]]; then
    CONDA_OVERRIDE_CUDA=12.9 micromamba create --yes --quiet --no-deps --prefix "$ONNXRUNTIME_NEWER_ROOT" \
      --override-channels --channel conda-forge 'onnxruntime-cpp=1.26.0'
  fi
fi

install_project test
python -m pytest -rP tests/provider/c_api.py "$@"

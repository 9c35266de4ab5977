#!/usr/bin/env bash
# Builds, without the bindings, the targets that the manual tells users to build with CMake. Nothing is timed.
source "$(dirname "$0")/../support/environment.sh"

install_project test
configure_cmake -B build/without-python -DTIDL_PYTHON=OFF
ninja -C build/without-python --quiet tidl_ep_provider benchmark_kernels

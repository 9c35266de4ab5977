#!/usr/bin/env bash
# Tests the AVX-VNNI and AVX-512 VNNI kernels on any CPU with AVX2, through SIMDe, and models their real inner loops.
source "$(dirname "$0")/../support/environment.sh"

install_debian_packages libsimde-dev llvm-19
install_project test
interpreter=-DPython_EXECUTABLE=$(command -v python)

# A copy of the package whose bindings hold the emulated kernels.
site=$PWD/build/vnni-site
rm -rf "$site"
mkdir -p "$site"
cp -R tidl_ep "$site"
rm "$site"/tidl_ep/_engine.*.so
configure_cmake -B build/vnni-emulated "$interpreter" -DTIDL_EMULATE_VNNI=ON \
  -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$site/tidl_ep"
ninja -C build/vnni-emulated --quiet _engine
export PYTHONPATH=$site PYTHONSAFEPATH=1
python -c 'from tidl_ep._engine import kernel_families
assert {"avxvnni", "avx512vnni"} <= set(kernel_families()), "the emulated kernels need a CPU with AVX2"'
python -m pytest -q tests/engine

configure_cmake -B build/vnni-native "$interpreter"
ninja -C build/vnni-native --quiet kernels_avxvnni kernels_avx512vnni
python scripts/support/model_kernels.py build/vnni-native

# shellcheck shell=bash
# Sourced after environment.sh by the scripts that run the C++ under sanitizers.

SANITIZING_COMPILER=clang++-19

# Usage: build_sanitized FOLDER SANITIZERS OPTIMISATION TARGET...
build_sanitized() {
  install_debian_packages clang-19 libclang-rt-19-dev llvm-19 doctest-dev
  cmake -S . -B "$1" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=$SANITIZING_COMPILER -DTIDL_SANITIZERS="$2" \
    -DTIDL_OPTIMIZATION="$3" -DPython_EXECUTABLE="$(command -v python)" \
    -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$PWD/$1/tidl_ep"
  cmake --build "$1" --target "${@:4}" -- --quiet
}

build_with_asan() {
  build_sanitized build/asan address,undefined,float-cast-overflow -O1 "$@"
}

# Runs pytest on a copy of the package that has the sanitized bindings and plugin.
pytest_with_asan() {
  build_with_asan _engine tidl_ep_provider
  find build/asan/tidl_ep -type f ! -name '*.so' -delete
  find tidl_ep -type f ! -name '*.so' ! -name '*.pyc' -exec cp --parents --target-directory=build/asan {} +
  # Python is not linked with the sanitizer's runtime, nor with the C++ one that it wraps. It also leaks by design.
  local runtimes
  runtimes="$($SANITIZING_COMPILER -print-file-name="libclang_rt.asan-$(uname -m).so") libstdc++.so.6"
  LD_PRELOAD=$runtimes ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/asan:tests python -P -m pytest --capture=sys "$@"
}

#!/usr/bin/env bash
# Runs the native, kernel and loader tests under AddressSanitizer and UBSan, then the fuzzers for a moment.
# The graphs that the tests run are saved as the loader fuzzer's seeds.
source "$(dirname "$0")/../support/environment.sh"
source scripts/support/sanitized.sh

install_project test
build_with_asan native_tests
build/asan/tests/native_tests
FUZZ_SEEDS=build/fuzz/loader/corpus pytest_with_asan -q -p fuzz.record_seeds tests/engine tests/runtime \
  tests/ops/test_{moving,reductions,resizing}.py
scripts/support/fuzz.sh loader -runs=5000 -seed=1
scripts/support/fuzz.sh options -runs=20000 -seed=1

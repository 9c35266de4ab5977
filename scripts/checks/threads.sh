#!/usr/bin/env bash
# Runs the native tests under ThreadSanitizer.
source "$(dirname "$0")/../support/environment.sh"
source scripts/support/sanitized.sh

install_project test
build_sanitized build/tsan thread -O0 native_tests
# Without address randomisation, since recent kernels randomise more bits than the sanitizer allows for.
TSAN_OPTIONS=halt_on_error=1 setarch --addr-no-randomize build/tsan/tests/native_tests

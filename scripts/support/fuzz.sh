#!/usr/bin/env bash
# Usage: scripts/support/fuzz.sh loader|options [LIBFUZZER_FLAG...], by default for ten minutes.
# The corpus and any findings are kept in build/fuzz/. scripts/checks/sanitizers.sh seeds the loader's.
source "$(dirname "$0")/environment.sh"
source scripts/support/sanitized.sh

name=${1:-}
folder=build/fuzz/$name
[[ $name == loader || $name == options ]] || die "name a fuzzer: loader or options"
[[ $name != loader || -d $folder/corpus ]] || die "the loader's fuzzer has no seeds; run scripts/checks/sanitizers.sh"

activate_environment
build_with_asan "fuzz_$name"
mkdir -p "$folder/corpus"
"build/asan/tests/fuzz_$name" -max_total_time=600 -max_len=16384 -timeout=20 -verbosity=0 -print_final_stats=1 \
  -artifact_prefix="$folder/" "${@:2}" "$folder/corpus"

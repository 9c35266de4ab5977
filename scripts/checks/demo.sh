#!/usr/bin/env bash
# Runs the demo as it runs without a network, so that the check depends on no server.
source "$(dirname "$0")/../support/environment.sh"

output=$(HF_HUB_OFFLINE=1 HF_HUB_CACHE=build/empty-hub scripts/demo.sh)
echo "$output"
[[ $output == *"small untrained network"* ]] || die "the demo did not say that it is offline"
[[ $output =~ Placement:\ ([0-9]+)\ of\ ([0-9]+) && ${BASH_REMATCH[1]} == "${BASH_REMATCH[2]}" ]] ||
  die "the demo's network was not offloaded whole"

#!/usr/bin/env bash
# On an x86-64 Debian PC, builds a wheel for it and cross-builds one for aarch64, into dist/.
source "$(dirname "$0")/support/environment.sh"
source scripts/support/wheels.sh

install_project wheels
build_wheel dist
build_arm_wheel dist
du --apparent-size --block-size=K dist/*.whl

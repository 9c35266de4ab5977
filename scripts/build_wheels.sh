#!/usr/bin/env bash
# On an x86-64 Debian PC, builds a wheel for it and cross-builds one for aarch64, into dist/.
# Each serves every supported Python, whose headers come from conda-forge.
source "$(dirname "$0")/support/environment.sh"
source scripts/support/wheels.sh

install_project wheels
if command -v micromamba >/dev/null; then
  headers=$(conda_headers linux-64)
  arm_headers=$(conda_headers linux-aarch64)
else
  echo "warning: without micromamba, the wheels will run models on any Python, but compile them on only one" >&2
  headers=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
  arm_headers=$(debian_arm_headers)
fi
build_wheel dist "$headers"
build_arm_wheel dist "$arm_headers"
du --apparent-size --block-size=K dist/*.whl

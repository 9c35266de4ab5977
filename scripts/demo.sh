#!/usr/bin/env bash
# Builds the project in a virtual environment, compiles ResNet-18 and compares it with float.
# Usage: scripts/demo.sh [FOLDER_OF_PHOTOS]
caller=$PWD
source "$(dirname "$0")/support/environment.sh"

install_project demo
cd "$caller"
python "$ROOT/scripts/demo" "$@"

#!/usr/bin/env bash
# Builds the project in a virtual environment and runs the tests. Arguments go to pytest.
source "$(dirname "$0")/support/environment.sh"

install_project test
python -m pytest "$@"

#!/usr/bin/env bash
# Checks formatting, lint and types.
source "$(dirname "$0")/../support/environment.sh"

install_project test,lint
ruff check
ruff format --check --quiet
mypy
git ls-files -z '*.c' '*.cc' '*.h' | xargs -0 clang-format --dry-run --Werror
shellcheck --external-sources --source-path=SCRIPTDIR .ci/run scripts/*.sh scripts/*/*.sh

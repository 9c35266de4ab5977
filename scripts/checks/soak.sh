#!/usr/bin/env bash
# A short soak. It leaves out the interrupts, which are judged by the clock.
source "$(dirname "$0")/../support/environment.sh"

install_project test
python scripts/support/soak.py --kills 10 --races 3 --interrupts 0 --changing-shapes 2000 --sessions 50

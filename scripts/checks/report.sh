#!/usr/bin/env bash
# Tests the HTML report in Debian's Chromium. Arguments go to pytest.
source "$(dirname "$0")/../support/environment.sh"

install_debian_packages chromium chromium-driver fonts-dejavu-core
install_project test
pip install --quiet "selenium>=4.20"
TIDL_TEST_BROWSER=$(command -v chromedriver) python -m pytest tests/tools/test_report_in_browser.py "$@"

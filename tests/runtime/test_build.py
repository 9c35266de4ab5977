"""What would build without a word, and then give other results."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "csrc"


@pytest.mark.parametrize("flag", ["-O3", "-Ofast", "-ffast-math", "-ffinite-math-only"])
def test_flags_that_change_float_results_are_refused(flag):
    command = [os.getenv("CXX", "c++"), "-std=c++20", "-E", "-xc++", flag, SOURCES / "runtime/float_environment.h"]
    # The sanitizer's runtime, which a script may have preloaded, is not meant for the compiler.
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | {"LD_PRELOAD": ""})
    assert (done.returncode != 0 and "exact float arithmetic" in done.stderr) == (flag != "-O3")


def test_no_two_headers_define_a_type_of_the_same_name():
    """The linker would merge their inline functions, and those of their containers."""
    names = Counter()
    for header in SOURCES.rglob("*.h"):
        text = header.read_text()
        if "\nnamespace tidl {" in text:
            text = re.sub(r"^inline namespace.*?^}  // namespace", "", text, flags=re.MULTILINE | re.DOTALL)
            names.update(set(re.findall(r"^(?:struct|class|enum class|enum) (\w+)[^;\n]*{", text, re.MULTILINE)))
    assert [name for name, count in names.most_common() if count > 1] == [] and names["Layer"] == 1

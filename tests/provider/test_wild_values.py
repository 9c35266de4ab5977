import numpy as np
import pytest
from support.engine import assert_same_bits

from tidl_ep import _engine


@pytest.mark.parametrize("bits", [8, 16])
def test_wild_values_become_the_extreme_codes_on_every_kernel_family(job, monkeypatch, bits):
    """The rule of docs/arithmetic.md: what is out of range is clipped, and NaN is the lowest code."""
    job.compile({"tensor_bits": bits})
    wild, clipped = job.frames[0]["x0"].copy(), job.frames[0]["x0"].copy()
    wild.flat[::60] = np.nan, -np.nan, -np.inf, -1e38, np.inf, 1e38
    clipped.flat[::60] = -1e3, -1e3, -1e3, -1e3, 1e3, 1e3
    (expected,) = job.open().run(None, {"x0": clipped})
    for family in _engine.kernel_families():
        monkeypatch.setenv("TIDL_EP_ISA", family)
        assert_same_bits(job.open().run(None, {"x0": wild})[0], expected, family)

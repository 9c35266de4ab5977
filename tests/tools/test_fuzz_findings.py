"""Inputs with which tests/fuzz/readers.py once made a reader fail."""

import pytest

from tidl_ep._compiler.graph.ir import Tensor
from tidl_ep._compiler.quantize.range_file import RangeFile

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_a_range_file_with_a_scale_too_small_to_invert(tmp_path):
    (tmp_path / "q").write_text('layers { layer_name: "a" outputs { min: -1 max: 2 scale: 1e-320 zero_point: 0 } }')
    ((span, _),) = RangeFile(tmp_path / "q").read([Tensor("a", (1,))]).values()
    assert (span.low, span.high) == (-1, 2)

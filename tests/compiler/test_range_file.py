"""The range file is read and written like the tools' files."""

import resource

import numpy as np
import pytest

from tidl_ep import Error
from tidl_ep._compiler.graph.ir import Graph, Layer, Quantization, Tensor
from tidl_ep._compiler.quantize.range_file import RangeFile


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_comment_in_a_legacy_code_page_ends_with_its_line(line_end, tmp_path):
    lines = ["# gepr\u00fcft".encode("cp1252"), b'layers { layer_name: "y" outputs { min: 0 max: 6 } }']
    (path := tmp_path / "ranges.prototxt").write_bytes(line_end.join(lines))
    (stored,) = RangeFile(path).read([Tensor("y", (1, 4))]).values()
    assert stored.span.high.tolist() == [6]


def test_a_write_that_fails_leaves_no_half_for_the_next_compilation(tmp_path):
    y, form = Tensor("y", (1, 4)), Quantization(np.dtype(np.uint8), np.ones(1), np.zeros(1, int))
    graph = Graph(layers=[Layer("conv", "y", [], [y])])
    file, limits = RangeFile(tmp_path / "ranges.prototxt"), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(Error, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
        try:
            file.write(graph, {y: form}, symmetric=False)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []

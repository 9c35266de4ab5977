"""OpenCV 4 reads Caffe models with code of its own. scripts/checks/importers.sh installs it and runs this."""

import numpy as np
import pytest
from support.caffe_models import NETWORKS, CaffeNet
from support.onnx_graphs import run_on_cpu

from tidl_ep._importers.caffe.convert import convert_caffe

cv2 = pytest.importorskip("cv2", reason="scripts/checks/importers.sh runs this")


@pytest.mark.parametrize("name", NETWORKS)
def test_the_conversion_computes_what_opencv_does(name, tmp_path):
    net = CaffeNet()
    NETWORKS[name](net)
    files = net.save(tmp_path)
    x = net.rng.normal(0, 3, net.shape).astype(np.float32)
    reference = cv2.dnn.readNetFromCaffe(*map(str, files))
    reference.setInput(x)
    expected = reference.forward()
    (actual,) = run_on_cpu(convert_caffe(*files), {"data": x})
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)

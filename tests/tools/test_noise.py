import numpy as np
import pytest

from tidl_ep._compiler.graph.ir import Quantization, Tensor
from tidl_ep._tools.diagnosis.noise import Codec, Noise, pieces


@pytest.mark.parametrize("gain", [1, 1e-25, 1e25])
def test_noise_in_pieces_is_that_of_the_whole_in_float64(gain):
    rng = np.random.default_rng(0)
    expected = (gain * rng.normal(size=100_000)).astype(np.float32)
    actual = (expected + gain * rng.normal(0, 0.01, expected.size)).astype(np.float32)
    expected[50_000] = -np.inf
    noise = Noise()
    noise.add(expected, actual)
    wanted, got = (np.delete(side, 50_000).astype(float) for side in (expected, actual))
    assert noise.db == pytest.approx(10 * np.log10((wanted**2).sum() / ((wanted - got) ** 2).sum()), abs=0.01)
    assert noise.largest == pytest.approx(np.abs(wanted - got).max(), rel=1e-5, abs=0)


def test_pieces_keep_each_channel_s_format():
    scales, zero_points = np.float32([0.5, 0.01, 2]), np.int32([128, 100, 3])
    values = np.random.default_rng(0).normal(size=(30_000, 3)).astype(np.float32)
    codec = Codec(Tensor("x", values.shape, quantization=Quantization(np.dtype(np.uint8), scales, zero_points)))
    exact, codes = np.rint(values / scales) + zero_points, np.empty(values.size, np.uint8)
    parts = list(pieces(values.size, codec.period))
    assert sum(codec.store(values.ravel()[part], codes[part]) for part in parts) == ((exact < 0) | (exact > 255)).sum()
    restored = np.concatenate([codec.values(codes[part]) for part in parts]).reshape(values.shape)
    np.testing.assert_allclose(restored, (exact.clip(0, 255) - zero_points) * scales, rtol=1e-6)

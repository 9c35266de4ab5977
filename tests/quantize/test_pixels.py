"""An image that came from 8-bit pixels stays in 8 bits, and loses nothing."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support.onnx_graphs import GraphBuilder
from support.quantizing import Job, convs, stored_type, summary_of, survey_of

from tidl_ep._compiler.quantize.precision.compensation import uncompensated_shares
from tidl_ep._compiler.quantize.ranges.pixels import pixel_range

NORMALISATIONS = {
    "bytes": (0, 1),
    "unit": (0, 255),
    "halfway between codes": (127.5, 127.5),
    "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    "one channel halfway": ([127.5, 116.28, 104], [58.395, 57.12, 57.375]),
}


def photograph(rng, side=24):
    smooth = gaussian_filter(rng.normal(size=(1, side, side, 3)), (0, 3, 3, 1))
    return np.clip(np.rint(128 + 120 * smooth / smooth.std()), 0, 255)


def stem(normalisation, entrance="planes"):
    g, (mean, deviation) = GraphBuilder(), NORMALISATIONS[normalisation]
    if entrance == "planes":
        x = g.input([1, 3, 24, 24])
    else:
        x = g.input([1, 24, 24, 3], dtype=np.uint8 if entrance == "bytes" else np.float32)
        x = (
            g.op("Div", g.op("Sub", g.op("Cast", x, to=1), np.float32(mean)), np.float32(deviation))
            if entrance == "bytes"
            else x
        )
        x = g.op("Transpose", x, perm=[0, 3, 1, 2])

    def draw():
        pixels = photograph(g.rng)
        values = ((pixels - mean) / deviation).astype("f")
        return {"x0": {"planes": values.transpose(0, 3, 1, 2), "pixels": values, "bytes": pixels.astype("B")}[entrance]}

    return Job(g, g.conv(x, 3, 16, pads=[0] * 4), draw=draw)


@pytest.mark.parametrize("entrance", ["planes", "pixels", "bytes"])
@pytest.mark.parametrize("normalisation", NORMALISATIONS)
def test_only_the_weights_are_rounded(normalisation, entrance):
    job = stem(normalisation, entrance)
    graph = job.quantize(promote=False, weight_bits=16)
    assert stored_type(convs(graph)[0].inputs[0]) == "uint8"
    assert job.decibels(graph) > 70  # rounding the input would leave about 50


@pytest.mark.parametrize(
    "values",
    [
        np.arange(256) + np.random.default_rng(0).uniform(0, 0.1, 256),
        np.arange(200),
        np.arange(86),
        np.arange(256) % 2,
        np.arange(256) + 10,
    ],
    ids=["resized in float", "never white", "counts", "a mask", "without zero"],
)
def test_other_values_keep_their_margins(values):
    assert pixel_range(summary_of([values[:, None]])) is None


def test_the_weights_of_a_stem_make_up_for_each_other():
    job = stem("unit")
    shares = []
    for frames in (job.frames, [[np.random.default_rng(0).permuted(x)] for (x,) in job.frames]):
        survey = survey_of(job.graph, frames)
        (layer,) = convs(survey.graph)
        form = convs(job.quantize(promote=False))[0].inputs[0].quantization
        shares.append(uncompensated_shares(survey, {layer.inputs[0]: form})[layer])
    assert shares[0] < 0.2 < 0.9 < shares[1]

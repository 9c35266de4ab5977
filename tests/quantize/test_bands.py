"""Of a large frame, sensitivity and weights need only a band of rows."""

import pytest
from support.onnx_graphs import GraphBuilder
from support.quantizing import Job, chain, survey_of

from tidl_ep._compiler.calibrate import bands

HEIGHT = 712


@pytest.fixture(autouse=True)
def small_frames_count_as_large(monkeypatch):
    monkeypatch.setattr(bands, "MOST_BYTES", 2**16)


def with_skip(g):
    x = chain(g, g.input([1, 3, HEIGHT, 16]), 3, 8)
    coarse = g.op("Resize", g.conv(x, 8, 8, strides=[8, 8]), None, [1.0, 1, 8, 8])
    return g.conv(g.op("Add", x, coarse), 8, 4)


def test_bands_lie_in_different_places_and_serve_as_well(monkeypatch):
    job = Job(g := GraphBuilder(), with_skip(g), frames=4)
    survey = survey_of(job.graph, job.frames[:1] * 2)
    (first,), (second,) = survey.excerpts
    assert first.shape == (1, 3, 264, 16)
    assert (first != second).any()
    assert max(summary.shape[1] for summary in survey.statistics.values() if len(summary.shape) == 4) == HEIGHT

    banded = job.quantize()
    assert banded.inputs[0].shape == (1, 3, HEIGHT, 16)
    monkeypatch.setattr(bands, "MOST_BYTES", 2**40)
    assert job.decibels(banded) > job.decibels(job.quantize()) - 1


def test_a_network_that_takes_one_size_gets_whole_frames():
    g = GraphBuilder()
    x = g.op("Add", chain(g, g.input([1, 3, HEIGHT, 16]), 3, 8), g.weights(1, 8, HEIGHT, 16))
    job = Job(g, g.conv(x, 8, 4), frames=2)
    assert survey_of(job.graph, job.frames).excerpts[0][0].shape == (1, 3, HEIGHT, 16)
    assert job.decibels(job.quantize()) > 25

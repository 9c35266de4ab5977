"""Runs the quantizer and its passes on small ONNX models, without a provider."""

from itertools import pairwise

import numpy as np
from support.lowering import lower_whole
from support.sessions import signal_to_noise

from tidl_ep._compiler.calibrate.statistics import Summary
from tidl_ep._compiler.calibrate.survey import Survey
from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.quantize import Quantizer, Settings


def survey_of(graph, frames):
    survey = Survey(graph, max(frames, key=lambda frame: sum(array.size for array in frame)))
    for frame in frames:
        survey.add(frame, survey.read(frame))
    return survey


def quantize(graph, frames, settings, progress=lambda *_: None):
    """The default allocation, from all frames and unjudged."""
    quantizer = Quantizer(survey_of(graph, frames), settings, progress)
    quantizer.write_ranges(quantizer.planner.default)
    return quantizer.build(quantizer.planner.default)


class Job:
    """A lowered model with calibration frames, and as many frames that calibration does not see."""

    def __init__(self, builder, *outputs, frames=8, draw=None):
        self.graph = lower_whole(builder.model(*outputs))
        feeds = [(draw or builder.feeds)() for _ in range(frames + 8)]
        arrays = [[feed[tensor.name] for tensor in self.graph.inputs] for feed in feeds]
        self.frames, self.unseen = arrays[:frames], arrays[frames:]

    def statistics(self):
        survey = survey_of(self.graph, self.frames)
        return {
            t: survey.statistics[copy]
            for t, copy in zip(self.graph.tensors(), survey.graph.tensors(), strict=True)
            if t.dtype == "f"
        }

    def quantize(self, **settings):
        return quantize(self.graph, self.frames, Settings(**settings))

    def decibels(self, quantized, frames=None):
        """Of the worst output."""
        results = (
            zip(*map(Executable(graph).run, frames or self.unseen), strict=True) for graph in (self.graph, quantized)
        )
        return min(
            signal_to_noise(np.concatenate(expected, axis=None), np.concatenate(actual, axis=None))
            for expected, actual in zip(*results, strict=True)
        )


def summary_of(frames):
    summary = Summary(frames[0].shape[-1])
    for frame in frames:
        summary.add(summary.read(np.asarray(frame, np.float32)))
    return summary


def convs(graph):
    return [layer for layer in graph.layers if layer.kind == "conv"]


def stored_type(tensor):
    return (tensor.quantization or tensor).dtype.name


def chain(builder, x, *widths, kernel=3):
    """Convolutions with a Relu after each but the last."""
    for index, (before, after) in enumerate(pairwise(widths)):
        x = builder.op("Relu", x, name=f"relu{len(builder.nodes)}") if index else x
        x = builder.conv(x, before, after, kernel)
    return x

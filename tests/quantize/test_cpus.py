"""Compiling for a target CPU, and on any number of cores."""

import os

import onnx
import pytest
from support.onnx_graphs import GraphBuilder
from support.quantizing import Job, chain, convs

import tidl_ep
from tidl_ep._compiler.graph.engine import serialize
from tidl_ep._compiler.quantize.formats.schemes import BYTES, SUMMABLE_DENSE, WIDE_DENSE
from tidl_ep._compiler.quantize.precision.costs import Costs
from tidl_ep._compiler.quantize.precision.weight_options import noiseless_options, riskless


def network(g):
    return chain(g, g.conv(g.input([1, 64, 12, 12]), 64, 64, group=64), 64, 64, 64, kernel=1)


def test_a_dot_product_gets_finer_weights_for_nothing():
    job = Job(g := GraphBuilder(), network(g))
    bounded, free = (job.quantize(families=(family,), promote=False) for family in ("avx2", "avx512vnni"))
    assert [layer.attributes["depth"] for layer in convs(bounded)[1:]] == [2, 4]
    assert [layer.attributes["depth"] for layer in convs(free)[1:]] == [0, 0]
    assert job.decibels(free) > job.decibels(bounded) + 2


def test_without_a_target_depthwise_weights_suit_a_dot_product_and_dense_ones_avx2():
    job = Job(g := GraphBuilder(), network(g))
    depthwise, *dense = convs(job.quantize(promote=False))
    assert depthwise.attributes["weights"].dtype == "int8"
    assert all(layer.attributes["depth"] for layer in dense)
    assert convs(job.quantize(families=("avx2",), promote=False))[0].attributes["weights"].dtype == "int16"


@pytest.mark.parametrize(("family", "offered"), [("neondot", True), ("neon", False), ("avx2", False)])
def test_a_wide_input_is_offered_byte_weights_only_where_they_halve_the_products(family, offered):
    job = Job(g := GraphBuilder(), g.conv(g.input([1, 64, 32, 32]), 64, 64, kernel=1))
    (layer,) = convs(job.graph)
    costs = Costs([family], dict.fromkeys([layer.inputs[0], layer.outputs[0]], (1, 32, 32, 64)))
    options = noiseless_options(layer, [WIDE_DENSE, SUMMABLE_DENSE, BYTES], True, costs)
    assert (options[-1].scheme == BYTES) == offered
    assert [option.scheme for option in riskless(options, layer)] == [WIDE_DENSE, SUMMABLE_DENSE]


def test_the_artifacts_do_not_depend_on_the_cores(monkeypatch):
    job, files = Job(g := GraphBuilder(), network(g)), set()
    for cores in (1, 5):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, cores=cores: range(cores))
        files.add(serialize(job.quantize()))
    assert len(files) == 1


def test_inspect_estimates_the_time_on_the_target(tmp_path):
    g = GraphBuilder()
    onnx.save(g.model(network(g)), model := tmp_path / "model.onnx")
    folder = tidl_ep.compile(model, g.frames(2), options={"target_cpu": "AM62A"}).artifacts
    assert tidl_ep.inspect(folder).target_cpu == "AM62A"
    times = [tidl_ep.inspect(folder, target=name).estimated_ms for name in (None, "tda4vm", "rpi5", "avx512vnni")]
    assert times == sorted(set(times), reverse=True)
    with pytest.raises(tidl_ep.Error, match="'target_cpu' is 'rpi55'; did you mean 'rpi5'"):
        tidl_ep.compile(model, g.frames(2), options={"target_cpu": "rpi55"})

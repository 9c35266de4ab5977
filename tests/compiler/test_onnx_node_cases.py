"""The onnx package's own cases for every operator, through both providers at 16 bits.

Inputs after the first become constants, as weights are. A case may stay on the CPU, but must never be wrong.
"""

import os
import tempfile
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors
from support.onnx_graphs import run_on_cpu
from support.sessions import Level, compile_model, run_with_placement, settings

from tidl_ep._compiler.partition import Rules, partition
from tidl_ep._compiler.reader import read_graph

# Set TIDL_EP_ALL_NODE_CASES=1 to run every case, which takes minutes.
CASES_FOR_EACH_OPERATOR = None if os.environ.get("TIDL_EP_ALL_NODE_CASES") else 1
FALLBACK_OPSET, FALLBACK_IR_VERSION = 22, 10
NOT_RUNNABLE = (ort_errors.Fail, ort_errors.NotImplemented, ort_errors.InvalidGraph, ort_errors.InvalidArgument)


def as_network(case):
    """The model and its one feed, or None unless it is a single node of plain tensors."""
    arrays = [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in case.data_sets[0][0]]
    if len(case.model.graph.node) != 1 or not arrays or not all(isinstance(x, np.ndarray | np.generic) for x in arrays):
        return None
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    first, *names = (info.name for info in model.graph.input)
    model.graph.initializer.extend(map(numpy_helper.from_array, map(np.asarray, arrays[1:]), names))
    del model.graph.input[1:]
    model.graph.node[0].name, model.ir_version = "tested", max(model.ir_version, 4)
    return model, {first: np.asarray(arrays[0])}


def reference(model, feed):
    """ONNX Runtime's results. A model that is too new for it is changed to an older opset."""
    try:
        return run_on_cpu(model, feed)
    except NOT_RUNNABLE:
        if model.opset_import[0].version <= FALLBACK_OPSET and model.ir_version <= FALLBACK_IR_VERSION:
            return None
    model.opset_import[0].version = min(model.opset_import[0].version, FALLBACK_OPSET)
    model.ir_version = FALLBACK_IR_VERSION
    return reference(model, feed)


def is_offloaded_and_right(model, feed, expected):
    options = {"tensor_bits": 16, "allow_list:layer_name": "tested"}
    with tempfile.TemporaryDirectory() as folder:
        compile_model(model, folder, [feed], options, settings(Level.ORT_DISABLE_ALL))
        outcome = run_with_placement(model, folder, [feed], session_settings=settings(Level.ORT_DISABLE_ALL))
    for wanted, actual in zip(expected, outcome.results[0], strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=0.01 * largest)
    return outcome.subgraphs == 1 and not outcome.on_cpu


def test_no_case_is_wrong_and_most_operators_are_offloaded():
    with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
        cases = load_model_tests(kind="node")
    offloaded, failures = defaultdict(list), []
    for case in cases:
        if not (network := as_network(case)):
            continue
        model, feed = network
        op_type = model.graph.node[0].op_type
        if len(offloaded.get(op_type, ())) == CASES_FOR_EACH_OPERATOR:
            continue
        is_taken = partition(read_graph(model), Rules(allowed_names={"tested"})).groups
        is_finite = all(np.isfinite(array).all() for array in feed.values() if array.dtype == np.float32)
        if is_taken and is_finite and (expected := reference(model, feed)) is not None:
            if any(array.dtype == np.float32 and np.isnan(array).any() for array in expected):
                expected = list(case.data_sets[0][1])  # ONNX Runtime divides by zero where the standard does not
            try:
                if is_offloaded_and_right(model, feed, expected):
                    offloaded[op_type].append(case.name)
            except (AssertionError, *NOT_RUNNABLE) as error:
                failures.append(f"{case.name}: {error}")
    print(f"{sum(map(len, offloaded.values()))} cases of {len(offloaded)} operators were offloaded")
    if failures:
        pytest.fail("\n".join(failures))
    assert len(offloaded) >= 105

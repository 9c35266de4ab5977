"""Every one of the onnx package's cases for its operators. A case may stay on the CPU, but must never be wrong.

Each is tried as it is. One of a single node is also tried with the inputs after the first as constants, as weights are,
and then with open sizes too.
"""

import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from support.onnx_graphs import run_on_cpu
from support.sessions import Level, compile_model, exported_model, run_with_placement, settings

from tidl_ep._compiler.partition import Rules, partition
from tidl_ep._compiler.read.reader import read_graph

FALLBACK_OPSET, FALLBACK_IR_VERSION = 22, 10
NOT_REPEATABLE = ("Random", "Bernoulli", "Multinomial")


@dataclass
class Trial:
    name: str
    model: onnx.ModelProto
    feed: dict
    expected: list | None  # None if ONNX Runtime cannot run it


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def as_trial(case, constants, open_sizes):
    """None if the form is the same as a simpler one."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)
    feed = dict(zip((info.name for info in model.graph.input), map(plain, case.data_sets[0][0]), strict=True))
    weights = [info for info in model.graph.input[1:] if info.type.HasField("tensor_type")]
    if constants and not weights and not open_sizes:
        return None
    for info in weights if constants else ():
        model.graph.initializer.append(numpy_helper.from_array(feed.pop(info.name), info.name))
        model.graph.input.remove(info)
    for info in (*model.graph.input, *model.graph.output) if open_sizes else ():
        for size in info.type.tensor_type.shape.dim:
            size.Clear()
    for index, node in enumerate(model.graph.node):
        node.name = f"tested{index}"
    return Trial(case.name, model, feed, reference(model, feed))


def reference(model, feed):
    """ONNX Runtime's results. A model that is too new for it is changed to an older opset."""
    try:
        return run_on_cpu(model, feed)
    except Exception:  # its errors have no common base
        if model.opset_import[0].version <= FALLBACK_OPSET and model.ir_version <= FALLBACK_IR_VERSION:
            return None
    older = onnx.ModelProto()
    older.CopyFrom(model)
    older.opset_import[0].version = min(model.opset_import[0].version, FALLBACK_OPSET)
    older.ir_version = FALLBACK_IR_VERSION
    if (results := reference(older, feed)) is not None:
        model.CopyFrom(older)
    return results


def assert_same(actual, wanted, tolerance):
    if isinstance(wanted, list):
        for pair in zip(actual, wanted, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(wanted, np.ndarray) and wanted.dtype.kind == "f":
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance * float(largest))
    else:
        np.testing.assert_array_equal(actual, wanted, strict=True)


def is_repeatable(trial):
    nodes = trial.model.graph.node
    return not any(node.op_type.startswith(NOT_REPEATABLE) for node in nodes) and "training_dropout" not in trial.name


def outcome_of(trial, standard):
    names = [node.name for node in trial.model.graph.node]
    graph = read_graph(trial.model)
    is_taken = partition(graph, Rules(allowed_names=set(names))).groups
    if trial.expected is None:
        return "ONNX Runtime cannot run it"
    for value, result in zip(graph.outputs, trial.expected, strict=True):
        if value.known_shape is not None and isinstance(result, np.ndarray):
            assert all(size in (None, real) for size, real in zip(value.known_shape, result.shape, strict=True))
    if not is_repeatable(trial):
        return "random"
    if not is_taken:
        if trial.feed:  # ONNX Runtime shows a provider no model that is all constant
            assert_same(run_on_cpu(exported_model(trial.model), trial.feed), trial.expected, 0)
        return "on the CPU"
    if not all(np.isfinite(array).all() for array in trial.feed.values() if getattr(array, "dtype", 0) == np.float32):
        return "not finite"
    expected = trial.expected
    if any(getattr(array, "dtype", 0) == np.float32 and np.isnan(array).any() for array in expected):
        expected = standard  # ONNX Runtime divides by zero where the standard does not
    options = {"tensor_bits": 16, "allow_list:layer_name": ",".join(names)}
    with tempfile.TemporaryDirectory() as folder:
        compile_model(trial.model, folder, [trial.feed], options, settings(Level.ORT_DISABLE_ALL))
        outcome = run_with_placement(trial.model, folder, [trial.feed], None, settings(Level.ORT_DISABLE_ALL))
    assert_same(outcome.results[0], expected, 0.01)
    return "partly offloaded" if outcome.on_cpu else "offloaded"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
        return load_model_tests(kind="node")


@pytest.mark.parametrize(
    ("constants", "open_sizes", "operators"), [(True, False, 55), (False, False, 40), (True, True, 40)]
)
def test_no_case_is_wrong_and_most_operators_are_offloaded(cases, constants, open_sizes, operators):
    outcomes, offloaded, failures = Counter(), set(), []
    for case in cases:
        is_spelt_out = len(case.model.graph.node) > 1
        if is_spelt_out and (constants or open_sizes):
            continue
        if trial := as_trial(case, constants, open_sizes):
            try:
                outcomes[outcome := outcome_of(trial, list(map(plain, case.data_sets[0][1])))] += 1
                if outcome == "offloaded" and len(trial.model.graph.node) == 1:
                    offloaded.add(trial.model.graph.node[0].op_type)
            except Exception as error:
                failures.append(f"{case.name}: {error!r}"[:400])
    print(f"{dict(outcomes)}; {len(offloaded)} operators were offloaded")
    assert not failures, "\n".join(failures)
    assert len(offloaded) >= operators

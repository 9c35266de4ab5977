"""The PC's half of scripts/checks/target.sh: writes into a folder what replay.py must reproduce.

The kernel cases are the runs of tests/engine, which has just held them to the oracle. Recording them spares the
emulator the oracle's NumPy, which would take a hundred times as long as the kernels do.
"""

import os
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import engine
from support.sessions import compile_model, run_with_placement
from support.tool_models import small_classifier
from target.networks import NETWORKS

import tidl_ep
from tidl_ep._compiler.graph.engine import deserialize, serialize
from tidl_ep._compiler.graph.schema import KINDS


def record_kernels(folder):
    cases, run_everywhere = [], engine.run_everywhere

    def run_and_record(graph, inputs):
        outputs = run_everywhere(graph, inputs)
        cases.append((os.environ["PYTEST_CURRENT_TEST"], serialize(graph), [x.copy() for x in inputs], outputs))
        return outputs

    engine.run_everywhere = run_and_record
    if pytest.main(["-q", str(Path(__file__).parents[1] / "engine")]):
        raise SystemExit("the kernel tests fail on this machine")
    (folder / "kernels.pickle").write_bytes(pickle.dumps(cases))


def record_runs(case, feeds):
    """Returns the kinds of layer that ran."""
    outcome = run_with_placement(case / "model.onnx", case / "artifacts", feeds)
    if outcome.on_cpu:
        raise SystemExit(f"{case.name} leaves {outcome.on_cpu} to ONNX Runtime, whose bits depend on the CPU")
    (case / "runs.pickle").write_bytes(pickle.dumps(list(zip(feeds, outcome.results, strict=True))))
    graphs = (deserialize(path.read_bytes())[0] for path in case.glob("artifacts/subgraph_*_net.bin"))
    return {layer.kind for graph in graphs for layer in graph.layers}


def record_stored(folder):
    """Those of tests/compatibility that have no twin in networks.py, such as a detector with its prototxt."""
    kinds, twins = set(), {network.__name__ for network in NETWORKS}
    for stored in sorted(Path(__file__).parents[1].glob("compatibility/format_*/*/*_bits")):
        if stored.parent.name not in twins:
            case = folder / f"{stored.parent.name}-{stored.name}"
            shutil.copytree(stored, case / "artifacts")
            shutil.copy(stored.parent / "model.onnx", case)
            kinds |= record_runs(case, [dict(np.load(stored.parent / "input.npz"))])
    return kinds


def record_networks(folder, bits, stored_kinds):
    kinds = set(stored_kinds)
    for network in NETWORKS:
        builder, outputs = network()
        case = folder / f"{network.__name__}-{bits}"
        case.mkdir()
        model, artifacts, feeds = case / "model.onnx", case / "artifacts", builder.frames(2)
        onnx.save(builder.model(*outputs), model)
        compile_model(model, artifacts, builder.frames(), {"tensor_bits": bits})
        kinds |= record_runs(case, feeds)
    if missing := set(KINDS) - kinds:
        raise SystemExit(f"at {bits} bits, tests/target/networks.py lacks these kinds of layer: {sorted(missing)}")


def record_package(folder):
    """With a node on the CPU provider, between two subgraphs."""
    builder, model = small_classifier()
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, path := f"{scratch}/model.onnx")
        tidl_ep.compile(path, frames := builder.frames())
        tidl_ep.package(path, None, frames, folder / "package.zip")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True)
    stored_kinds = record_stored(target)
    for bits in (8, 16):
        record_networks(target, bits, stored_kinds)
    record_package(target)
    record_kernels(target)

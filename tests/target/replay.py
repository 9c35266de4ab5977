"""The target's half of scripts/checks/target.sh. It needs only what a board has: tidl_ep, ONNX Runtime and NumPy.

Usage: replay.py FOLDER [FAMILY]

FOLDER comes from record.py. FAMILY is the kernel family that this CPU is expected to choose.
"""

import os
import pickle
import sys
from pathlib import Path

import onnxruntime as ort

import tidl_ep


def differs(actual, expected):
    return [(x.dtype, x.shape, x.tobytes()) for x in actual] != [(x.dtype, x.shape, x.tobytes()) for x in expected]


def open_session(case, threads):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    settings = {"artifacts_folder": case / "artifacts"}
    return ort.InferenceSession(case / "model.onnx", options, [tidl_ep.get_ep_name()], [settings])


def replay_networks(folder, threads):
    """Yields a name and whether its outputs differ, as replay_kernels does."""
    for runs in sorted(folder.glob("*/runs.pickle")):
        session = open_session(runs.parent, threads)
        for feed, expected in pickle.loads(runs.read_bytes()):
            yield runs.parent.name, differs(session.run(None, feed), expected)


def replay_kernels(folder, engine):
    for index, (name, graph, inputs, expected) in enumerate(pickle.loads((folder / "kernels.pickle").read_bytes())):
        outputs, _ = engine.Network(engine.parse(graph)[0], "").run(inputs, 1 + index % 3, None)
        yield name, differs(outputs, expected)


def report(title, results):
    results = list(results)
    wrong = [name for name, differ in results if differ]
    print(f"{title}: {len(results) - len(wrong)} of {len(results)} equal", *wrong, sep="\n  differs: ", flush=True)
    return bool(results) and not wrong


def main(folder, expected_family=None):
    passed = report("networks, default kernels", replay_networks(folder, threads=2))
    if heavy := [name for name in sys.modules if name.startswith("tidl_ep._compiler")]:
        raise SystemExit(f"running a model imported {heavy}")

    from tidl_ep import _engine

    *slower, family = _engine.kernel_families()
    if expected_family not in (None, family):
        raise SystemExit(f"this CPU chose the kernels '{family}' instead of '{expected_family}'")
    passed &= report(f"kernel cases, {family}", replay_kernels(folder, _engine))
    for other in slower:
        os.environ["TIDL_EP_ISA"] = other
        passed &= report(f"networks, {other}", replay_networks(folder, threads=1))
    sys.exit(not passed)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

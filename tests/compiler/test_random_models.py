"""One rule for any model: close to ONNX Runtime, or a warning, or a clear refusal.

TIDL_EP_SEEDS=START:STOP picks other seeds, and pytest's -rP shows the count of each outcome.
"""

import os
from collections import Counter

import numpy as np
import onnxruntime as ort
import pytest
from support.onnx_graphs import session_options
from support.random_models import RandomModel
from support.sessions import CPU, Level, Refusal, compile_model, open_session, settings

SEEDS = range(*map(int, os.environ.get("TIDL_EP_SEEDS", "0:300").split(":")))
BATCH = 50
FLOOR_DB = 20
# These tensors have tens of values and these frames are noise, so a figure scatters by several decibels.
SCATTER_DB = 8
LEAST_AGREEMENT = 0.75
FEWEST_LABELS = 100
FAULT_WORDS = ("fault", "Traceback", "please report")


def shortcoming(expected, actual, target_db):
    """Each is one output, for all frames."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    expected, actual = (np.concatenate(arrays, axis=None) for arrays in (expected, actual))
    if expected.dtype.kind != "f":
        agreement = np.mean(expected == actual)
        return expected.size >= FEWEST_LABELS and agreement < LEAST_AGREEMENT and f"{agreement:.0%} agreement"
    finite = np.isfinite(expected)
    signal = expected[finite].astype(float)
    noise = np.sum((signal - actual[finite]) ** 2)
    allowed = np.sum(signal**2) * 10 ** ((SCATTER_DB - target_db) / 10) + 1e-12 * signal.size
    return not noise <= allowed and f"{10 * np.log10((np.sum(signal**2) + 1e-30) / noise):.1f} dB"


def judge(case, folder, capfd):
    # The basic optimisations come before any provider, and they drop some of a QDQ model's roundings.
    level = Level.ORT_DISABLE_ALL if case.level == Level.ORT_DISABLE_ALL else Level.ORT_ENABLE_BASIC
    reference = ort.InferenceSession(case.model.SerializeToString(), session_options(level), [CPU])
    # Where the model rounds, the least noise sometimes makes a whole step, so only the floor can be asked.
    target_db = FLOOR_DB if case.rounding else case.options.get("target_db", FLOOR_DB)
    try:
        compile_model(case.model, folder, case.frames, case.options, settings(case.level))
    except Refusal as refusal:
        return f"FAULT: {refusal}" if any(word in str(refusal) for word in FAULT_WORDS) else "refused"
    session, outcome = open_session(case.model, folder, None, settings(case.level)), "close"
    said = capfd.readouterr().err
    for frames in filter(None, (case.unseen, case.larger_frames())):
        try:
            expected = [reference.run(None, frame) for frame in frames]
        except Exception:  # ONNX Runtime's errors have no common base
            continue
        actual = [session.run(None, frame) for frame in frames]
        said += capfd.readouterr().err
        outputs = zip(session.get_outputs(), zip(*expected, strict=True), zip(*actual, strict=True), strict=True)
        for info, theirs, ours in outputs:
            if found := shortcoming(theirs, ours, target_db):
                outcome = "warned" if "warning" in said else f"FAULT: '{info.name}' has {found}, and nothing was said"
    return "on the CPU" if "nothing is offloaded" in said and outcome == "close" else outcome


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_close_or_loud(first, tmp_path, capfd):
    outcomes = {seed: judge(RandomModel(seed), tmp_path, capfd) for seed in range(first, first + BATCH)}
    counts = Counter(outcome.partition(":")[0] for outcome in outcomes.values())
    print("outcomes:", dict(counts))
    faults = [f"seed {seed} {outcome}" for seed, outcome in outcomes.items() if outcome.startswith("FAULT")]
    assert not faults, "\n".join(faults)
    assert counts["close"] >= 0.7 * BATCH  # a product that always warned would keep the rule too

from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.tool_models import small_classifier, uneven_channels

import tidl_ep
from tidl_ep._tools.diagnosis.advice import noisiest_tensors

PLAIN = "--option accuracy_level=0 --option advanced_options:quantization_scale_type=0"


def save(g, model, count=4):
    onnx.save(model, "m.onnx")
    for name in ("calibration.npy", "test.npy"):
        np.save(name, [frame["x0"] for frame in g.frames(count)])


def measured_db(model):
    frames = np.load("test.npy")
    expected = np.array([run_on_cpu(model, {"x0": x})[0] for x in frames], float)
    actual = np.array([next(iter(outputs.values())) for outputs in tidl_ep.run("m.onnx", "art", frames)])
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


def test_a_sound_compilation_is_measured_and_left_alone(tidl):
    g, model = small_classifier()
    save(g, model)
    tidl("compile m.onnx --data calibration.npy -o art")
    files = {path: path.read_bytes() for path in Path("art").rglob("*") if path.is_file()}
    result = tidl("compare m.onnx art --data test.npy --json")
    assert result["outputs"][0]["db"] == pytest.approx(measured_db(model), abs=0.01)
    assert (result["loss_starts"], result["remedies"]) == (None, None)
    assert {"stem.relu:0", "block2.add:0", "scores:0"} <= {layer["tensor"] for layer in result["layers"]}
    assert len({(layer["tensor"], layer["subgraph"]) for layer in result["layers"]}) == len(result["layers"])
    assert {layer["subgraph"] for layer in result["layers"]} == {0, 1}
    assert all(20 < layer["db"] <= layer["own_db"] + 3 for layer in result["layers"])
    assert files == {path: path.read_bytes() for path in Path("art").rglob("*") if path.is_file()}


@pytest.mark.parametrize("target", [20, 50])
def test_the_loss_is_found_and_the_pasted_advice_removes_it(target, tidl):
    g, model = uneven_channels()
    save(g, model)
    tidl(f"compile m.onnx --data calibration.npy -o art {PLAIN}")
    assert measured_db(model) < 15
    result = tidl(f"compare m.onnx art --data test.npy --target-db {target} --json")
    assert min(result["layers"], key=lambda layer: layer["own_db"])["tensor"] == "after.relu:0"
    assert result["loss_starts"] == ("after.relu:0" if target == 20 else "stem.relu:0")
    tidl(f"compile m.onnx --data calibration.npy -o art {PLAIN} {result['remedies'][-1]['flags']}")
    assert measured_db(model) > target - 3


def test_the_tensors_picked_for_16_bits_suffice_on_their_own(tidl):
    g, model = uneven_channels()
    save(g, model)
    tidl(f"compile m.onnx --data calibration.npy -o art {PLAIN}")
    names = noisiest_tensors(tidl_ep.compare("m.onnx", "art", "test.npy", advise=False).layers)
    assert names == ["uneven:0", "after.relu:0"]
    wide = f"--option advanced_options:output_feature_16bit_names_list={','.join(names)}"
    tidl(f"compile m.onnx --data calibration.npy -o art {PLAIN} {wide}")
    assert measured_db(model) > 20


def test_calibration_on_other_data_shows_as_clipping(tidl):
    g, model = uneven_channels(blocks=0)
    save(g, model)
    np.save("calibration.npy", np.load("calibration.npy") / 20)
    tidl("compile m.onnx --data calibration.npy -o art")
    result = tidl("compare m.onnx art --data test.npy --json")
    assert max(layer["clipped"] for layer in result["layers"]) > 0.05
    (remedy,) = result["remedies"]
    assert remedy["description"].startswith("calibrate on frames like these") and remedy["db_after"] > 20


def test_tensors_that_onnx_runtime_renames_and_integer_outputs(tidl):
    g = GraphBuilder()
    statistics = [g.rng.uniform(0.5, 1, 4) for _ in range(4)]
    x = g.op("HardSwish", g.op("BatchNormalization", g.conv(g.input([1, 3, 8, 8]), 3, 4), *statistics), name="swish")
    save(g, g.model(g.op("ArgMax", g.conv(g.op("Identity", x), 4, 3), axis=1)))
    tidl("compile m.onnx --data calibration.npy -o art")
    result = tidl("compare m.onnx art --data calibration.npy --no-advice --json")
    assert result["outputs"][0]["db"] is None and result["outputs"][0]["equal"] > 0.9
    assert {layer["tensor"]: layer["db"] for layer in result["layers"]}["swish:0"] > 25

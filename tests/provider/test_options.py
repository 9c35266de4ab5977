import runpy
from pathlib import Path

import onnxruntime as ort
import pytest
from support.sessions import COMPILE, EXECUTE, FRAMES, Refusal, run_with_placement

from tidl_ep import _engine
from tidl_ep._compiler.options import Options


def test_the_reference_is_current():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "scripts/support/document_options.py"))
    assert generator["PAGE"].read_text() == generator["render"](), "run python scripts/support/document_options.py"


@pytest.mark.parametrize("unset", [None, "", " "])
def test_every_option_can_be_unset(unset):
    assert Options.parse({row[0]: unset for row in _engine.option_table()}) == Options.parse()


def test_values_are_read_as_python_prints_them():
    options = Options.parse(
        {"tensor_bits": 16.0, "advanced_options:bias_calibration": False, "deny_list": "Add, Mul,"}
        | {"deny_list:layer_type": ("Relu",), "deny_list:layer_name": ["a b", "it's"], FRAMES: " 7 "}
    )
    assert (options.tensor_bits, options.bias_calibration, options.calibration_frames) == (16, False, 7)
    assert (options.deny_list_layer_type, options.deny_list_layer_name) == (("Relu", "Add", "Mul"), ("a b", "it's"))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("tensor_bits", 7),
        ("tensor_bits", "8 bits"),
        ("accuracy_level", 3),
        ("debug_level", -1),
        (FRAMES, 0),
        (FRAMES, 2.5),
        (FRAMES, 10**30),
        ("advanced_options:quantization_scale_type", 2),
        ("advanced_options:weight_clipping", 2),
        ("advanced_options:mixed_precision_factor", 0.5),
        ("advanced_options:mixed_precision_factor", "nan"),
        ("deny_list:layer_name", "@no such file"),
    ],
)
def test_a_bad_value_names_its_option(key, value):
    with pytest.raises(_engine.Error, match=key):
        Options.parse({key: value})


def test_an_allow_list_excludes_deny_lists():
    with pytest.raises(_engine.Error, match="cannot be combined"):
        Options.parse({"allow_list:layer_name": "a", "deny_list": "Add"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_names_come_from_a_file(tmp_path, encoding):
    (path := tmp_path / "names.txt").write_bytes("a,b\r\n\r\n 板𝛼 \r\nlast".encode(encoding))
    assert Options.parse({"deny_list:layer_name": f"@{path}"}).deny_list_layer_name == ("a,b", "板𝛼", "last")


@pytest.mark.parametrize(("typed", "meant"), [("tensor_bit", "tensor_bits"), ("calibration_frames", FRAMES)])
def test_an_unknown_key_suggests_the_nearest(typed, meant):
    (warning,) = Options.parse({typed: 1}).warnings
    assert f"'{typed}'" in warning and f"'{meant}'" in warning


def test_the_options_of_current_ti_tools_are_known():
    advanced = [f"advanced_options:{key}" for key in ("c7x_codegen", "flow_ctrl", "trace_base_name")]
    assert Options.parse(dict.fromkeys(["soc", "onnxruntime:graph_optimization_level", *advanced], 0)).warnings == ()


@pytest.mark.parametrize("provider", [COMPILE, EXECUTE])
def test_a_bad_value_stops_either_session(compiled, provider):
    with pytest.raises(Refusal, match="tensor_bits"):
        compiled.open({"tensor_bits": 7}, provider=provider)


def test_running_needs_no_list_file(compiled):
    assert run_with_placement(compiled.model, compiled.folder, compiled.frames, {"deny_list": "@gone"}).on_cpu == set()


@pytest.mark.parametrize(("severity", "lines"), [(2, 4), (3, 2), (4, 0)])
def test_the_session_says_what_it_ignores(compiled, capfd, severity, lines):
    options = {"object_detection:meta_layers_names_list": "gone.prototxt", "platform": "J7", "tensor\nbits": 8}
    ort.set_default_logger_severity(severity)
    try:
        compiled.open(options)
    finally:
        ort.set_default_logger_severity(2)
    said = capfd.readouterr().err.splitlines()
    expected = ["'tensor?bits' is ignored", "no effect here: platform", "model's own tail", "5 of 5 nodes offloaded"]
    expected = expected if severity == 2 else expected[::2]
    assert len(said) == lines and all(map(str.__contains__, said, expected))


def test_messages_can_go_to_a_file(compiled, tmp_path, capfd):
    compiled.open({"advanced_options:log_file_name": tmp_path / "log.txt"})
    assert "offloaded" in (tmp_path / "log.txt").read_text() and not capfd.readouterr().err
    with pytest.raises(Refusal, match="log_file_name"):
        compiled.open({"advanced_options:log_file_name": tmp_path})


def test_listed_names_are_checked_against_the_model(job, capfd):
    job.open({"deny_list:layer_name": "midle, norm"}, provider=COMPILE)
    said = capfd.readouterr().err
    assert "no node 'midle'" in said and "merged or removed 'norm'" in said
    with pytest.raises(Refusal, match="Did you mean 'middle"):
        job.open({"advanced_options:params_16bit_names_list": "midle"}, provider=COMPILE)


def test_a_misspelt_operator_on_the_deny_list_draws_a_warning(job, tmp_path):
    options = {"deny_list:layer_type": "relu, LSTM", "advanced_options:log_file_name": tmp_path / "log.txt"}
    job.open(options, provider=COMPILE)
    assert "has the operator 'relu'\n" in (tmp_path / "log.txt").read_text()

import copy
import re

import numpy as np
import onnx
import pytest
from onnx import helper
from support.detectors import FAMILIES, HEIGHT, THRESHOLD, WIDTH, detector
from support.engine import assert_same_bits
from support.onnx_graphs import run_on_cpu
from support.sessions import Level, Refusal, compile_model, open_session, run_with_placement, settings

import tidl_ep

FILE, FLOAT = "object_detection:meta_layers_names_list", {"tensor_bits": 32}


@pytest.fixture
def compiled(tmp_path):
    """Compiles a detector with its prototxt, perhaps edited, and returns a new session's outputs for a frame."""

    def run(case, options=FLOAT, text=None, frames=None, level=Level.ORT_ENABLE_BASIC, encoding="utf-8"):
        (tmp_path / "m.prototxt").write_text(case.prototxt if text is None else text, encoding)
        options, run.frames = {FILE: tmp_path / "m.prototxt", **options}, frames or case.g.frames(1)
        run.calibration = compile_model(case.model, tmp_path, run.frames, options, settings(level))
        run.outcome = run_with_placement(case.model, tmp_path, run.frames, options, settings(level))
        return run.outcome.results[0]

    return run


def table(outputs):
    """Rows of box, score and label, from any of TI's forms."""
    if len(outputs) == 3:
        return np.c_[outputs[0], outputs[2], outputs[1]]
    return np.c_[outputs[0][0], outputs[1][0]] if len(outputs) == 2 else outputs[0]


@pytest.mark.parametrize(
    ("family", "form"), [*zip(FAMILIES, ["three", "two", "two", "one", "two", "one"], strict=True), ("ssd", "two")]
)
def test_each_family_finds_what_the_models_own_tail_does(compiled, family, form, capfd):
    case = detector(family, form)
    outputs = compiled(case, level=Level.ORT_DISABLE_ALL if form == "one" else Level.ORT_ENABLE_BASIC)
    own = run_on_cpu(case.model, compiled.frames[0])
    assert (compiled.outcome.subgraphs, compiled.outcome.on_cpu) == (1, set())
    assert [(x.dtype, x.ndim) for x in outputs] == [(x.dtype, x.ndim) for x in own]
    rows, expected = table(outputs), table(own)
    assert len(rows) == 150 > len(expected) > 2
    found = np.clip(rows[: len(expected)], [0] * 6, [1] * 5 + [9]) if form == "three" else rows[: len(expected)]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert (rows[len(expected) :] == [-1, -1, -1, -1, 0, -1]).all()
    np.testing.assert_allclose(table(compiled.calibration[0]), rows, atol=1e-3)
    assert "compared" not in capfd.readouterr().err


@pytest.mark.parametrize("family", ["ssd", "yolo_x", "yolo_v8"])
def test_in_fixed_point_the_rows_stay_close(compiled, family):
    case = detector(family)
    rows = table(compiled(case, {}, frames=case.g.frames(4)))
    expected = table(run_on_cpu(case.model, compiled.frames[0]))
    assert not compiled.outcome.on_cpu
    assert np.mean([np.abs(rows - row).max(1).min() < 1 for row in expected]) > 0.8


def test_options_override_the_file_and_too_many_objects_leave_the_best(compiled):
    case = detector("yolo_v5", "dense")
    frames = case.g.frames(1)
    (every,) = compiled(case, frames=frames)
    (few,) = compiled(case, {**FLOAT, "object_detection:keep_top_k": 3}, frames=frames)
    (none,) = compiled(case, {**FLOAT, "object_detection:confidence_threshold": 1}, frames=frames)
    assert (every.shape, few.shape, none.shape) == ((1, 150, 6), (1, 3, 6), (1, 150, 6))
    assert sorted(few[0, :, 4]) == sorted(every[0, :, 4])[-3:]
    assert (none[..., 5] == -1).all()


def test_other_outputs_and_heads_on_the_cpu(compiled):
    case = detector("yolo_x")
    case.model.graph.output.append(onnx.ValueInfoProto(name=re.findall('input: "(.*)"', case.prototxt)[0]))
    *outputs, head = compiled(case, {**FLOAT, "deny_list:layer_type": "Conv"}, encoding="utf-16")
    *own, own_head = run_on_cpu(case.model, compiled.frames[0])
    assert "Conv" in compiled.outcome.on_cpu and "NonMaxSuppression" not in compiled.outcome.on_cpu
    np.testing.assert_allclose(head, own_head, atol=1e-5)
    np.testing.assert_allclose(table(outputs)[: len(table(own))], table(own), atol=1e-3)


def test_a_tail_with_a_branch_that_reads_another_input(compiled):
    case = detector("yolo_x", "one")
    g, (rows,) = case.g, (info.name for info in case.model.graph.output)
    node, result = helper.make_node("Identity", [rows], ["copy"]), helper.make_tensor_value_info("copy", 1, [None, 6])
    body = helper.make_graph([node], "body", [], [result])
    wanted = g.op("Greater", g.op("Add", g.input([], 1, 2), g.op("Cast", g.op("Size", "x0"), to=1)), 0.0)
    final = g.op("If", wanted, then_branch=body, else_branch=body)
    case.model, case.prototxt = g.model(final), case.prototxt.replace(rows, final)
    (actual,) = compiled(case)
    (expected,) = run_on_cpu(case.model, compiled.frames[0])
    assert (actual.shape, compiled.outcome.on_cpu) == ((150, 6), set())
    np.testing.assert_allclose(actual[: len(expected)], expected, atol=1e-3)


@pytest.mark.parametrize("family", ["yolo_x", "retinanet"])
def test_a_model_that_rounds_its_heads(compiled, family):
    case = detector(family)
    nodes, pair = [], [case.g.constant(0.125), case.g.constant(np.uint8(128))]
    for node in case.model.graph.node:
        nodes.append(copy.copy(node))
        if node.op_type == "Conv":
            name, nodes[-1].output[0] = node.output[0], f"{node.name}/raw"
            nodes.append(helper.make_node("QuantizeLinear", [f"{node.name}/raw", *pair], [f"{node.name}/codes"]))
            nodes.append(helper.make_node("DequantizeLinear", [f"{node.name}/codes", *pair], [name]))
    case.g.nodes = nodes
    case.model = case.g.model(*(info.name for info in case.model.graph.output))
    rows = table(compiled(case, {"tensor_bits": 16}, frames=case.g.frames(2)))
    expected = table(run_on_cpu(case.model, compiled.frames[0]))
    assert np.mean([np.abs(rows - row).max(1).min() < 1 for row in expected]) > 0.7


def test_the_decoding_never_falls_to_the_cpu(compiled):
    with pytest.raises(Refusal, match="must run in the engine"):
        compiled(detector("yolo_x"), {"max_num_subgraphs": 0})


def test_stored_artifacts_keep_their_tail(tmp_path, capfd):
    case = detector("yolo_x")
    (frame,) = case.g.frames(1)
    compile_model(case.model, tmp_path, [frame], FLOAT)
    options = {FILE: "gone.prototxt", "object_detection:meta_arch_type": 6, "object_detection:keep_top_k": 1}
    plain, told = (open_session(case.model, tmp_path, given).run(None, frame) for given in ({}, options))
    assert_same_bits(table(told), table(plain))
    assert "compiled with the model's own tail" in capfd.readouterr().err


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


@pytest.mark.parametrize(
    ("family", "form", "old", "new", "said"),
    [
        ("yolo_v5", "one", "anchor_width: 70", "anchor_width: 62", "anchor_width disagrees.* width 70"),
        ("yolo_v3", "dense", "anchor_height: 18", "anchor_height: 25", "anchor_height disagrees.* height 18"),
        ("yolo_v3", "two", "CENTER_SIZE_EXP", "CODE_TYPE_YOLO_V5", "code_type disagrees"),
        ("yolo_v3", "two", "CENTER_SIZE_EXP", "CODE_TYPE_YOLO_X", "code_type disagrees"),
        ("yolo_x", "two", f"in_width: {WIDTH}", "in_width: 160", f"in_width is 160, but the model's input has {WIDTH}"),
        ("yolo_v8", "one", f"in_height: {HEIGHT}", "in_height: 128", "in_height is 128"),
        ("yolo_x", "two", "background_label_id: -1", "background_label_id: 0", "background_label_id is 0, which drops"),
        ("yolo_x", "two", "num_classes: 4", "num_classes: 5", "num_classes is 5.* as for 4 classes"),
        ("ssd", "two", "step: 32", "step: 30", "step or offset disagrees"),
        ("ssd", "three", "max_size: 48", "max_size: 72", "max_size disagrees"),
        ("ssd", "two", "0.2, 0.2]\nstep: 16", "0.4, 0.4]\nstep: 16", "variance disagrees"),
        ("ssd", "two", "background_label_id: 3", "background_label_id: 0", "background_label_id is 0"),
        ("ssd", "two", "in_width", "score_converter: SIGMOID in_width", "score_converter gives"),
        ("ssd", "two", "in_width", "data_layout: INTERLEAVED in_width", "data_layout "),
        ("ssd", "two", "aspect_ratio: 2\n", "aspect_ratio: [2, 3]\n", "aspect_ratio does not fit"),
        ("retinanet", "two", "x_scale: 1", "x_offset: 0.5 x_scale: 1", "x_offset disagrees"),
        ("retinanet", "two", "y_scale: 1", "y_scale: 10", "y_scale disagrees"),
        ("retinanet", "two", "anchor_param {", "anchorbox_order: 1 anchor_param {", "anchor_param or anchorbox_order"),
        ("yolo_x", "two", 'input: "', 'input: "gone', "input 'gone.* is no tensor of the model"),
        ("yolo_x", "two", 'output: "', 'output: "gone', "output 'gone.* is no output"),
        ("yolo_x", "two", "CODE_TYPE_YOLO_X", "YOLO_Z", ".*no value named YOLO_Z"),
        ("yolo_x", "two", "top_k: 200", "topk: 200", '.*no field named "topk"'),
        ("yolo_x", "two", "anchor_width: 32", "anchor_width: nan", "anchor_width is nan"),
        ("yolo_x", "two", "keep_top_k: 150", "keep_top_k: -1", "keep_top_k is -1"),
    ],
)
def test_a_fault_names_its_field_and_line(compiled, family, form, old, new, said):
    case = detector(family, form)
    with pytest.raises(Refusal, match=rf"m\.prototxt, line {line_of(case.prototxt, old)}: {said}"):
        compiled(case, text=case.prototxt.replace(old, new, 1))


@pytest.mark.parametrize("text", ["", "# nothing\n", 'name: "a"'])
def test_an_empty_file_is_an_error(compiled, text):
    with pytest.raises(Refusal, match="line 1: the file is empty"):
        compiled(detector("yolo_x"), text=text)


def test_frames_without_objects_check_as_much_and_a_mismatch_can_be_allowed(compiled, capfd):
    case = detector("retinanet")
    black = [{"x0": np.zeros((1, 3, HEIGHT, WIDTH), np.float32)}]
    text = case.prototxt.replace("octave_base_scale: 2", "octave_base_scale: 3")
    _, labels = compiled(case, {**FLOAT, "object_detection:on_mismatch": "warn"}, text, black)
    assert (labels == -1).all()
    assert "anchor_param or anchorbox_order disagrees" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"object_detection:meta_arch_type": 7}, ""),
        ({FILE: None, "object_detection:top_k": 5}, ""),
        ({}, "num_keypoint: 17"),
    ],
)
def test_what_the_engine_lacks_leaves_the_models_own_tail_and_says_so(compiled, options, field, capfd):
    case = detector("yolo_x")
    outputs = compiled(case, FLOAT | options, case.prototxt.replace("num_classes", f"{field} num_classes"))
    np.testing.assert_allclose(table(outputs), table(run_on_cpu(case.model, compiled.frames[0])), atol=1e-3)
    assert "the model's own tail runs" in capfd.readouterr().err


@pytest.mark.parametrize("follows_file", [False, True])
def test_the_tools_take_both_kinds_of_tail(tmp_path, follows_file):
    case, model = detector("yolo_v5", "one"), tmp_path / "m.onnx"
    onnx.save(case.model, model)
    (tmp_path / "m.prototxt").write_text(case.prototxt)
    frames, options = case.g.frames(2), {FILE: tmp_path / "m.prototxt"} if follows_file else {}
    compile_model(model, tmp_path, frames, options)
    result = tidl_ep.compare(model, tmp_path, frames, advise=False)
    assert min(layer.db for layer in result.layers) > 20
    assert not follows_file or result.outputs[0].other_shape == 2


def test_evaluate_reads_rows_in_the_place_of_raw_candidates(tmp_path):
    case, model = detector("yolo_v8", "dense"), tmp_path / "m.onnx"
    onnx.save(case.model, model)
    (tmp_path / "m.prototxt").write_text(case.prototxt)
    frames = case.g.frames(2)
    compile_model(model, tmp_path, frames[:1], {**FLOAT, FILE: tmp_path / "m.prototxt"})

    def decoder(outputs, _):
        rows = next(iter(outputs.values())).reshape(-1, 8)
        return np.array([[*row[:4], row[4 + k], k] for row in rows for k in range(4) if row[4 + k] > THRESHOLD])

    assert tidl_ep.evaluate(model, tmp_path, frames, scoring=tidl_ep.Scoring(decoder=decoder)).scores[0].compiled > 50

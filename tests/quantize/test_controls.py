"""TI's options, the range file, and what holds for every compilation."""

import re

import numpy as np
import pytest
from support.onnx_graphs import GraphBuilder
from support.quantizing import Job, chain, convs, quantize, stored_type

from tidl_ep import Error, _engine
from tidl_ep._compiler.graph.engine import serialize
from tidl_ep._compiler.graph.fixed_point import range_of
from tidl_ep._compiler.options import Options
from tidl_ep._compiler.quantize import Settings
from tidl_ep._compiler.quantize.formats.names import check_names

MIDDLE = "relu1:0"


def network(frames=8):
    """Its inputs are smooth, and vary in strength from frame to frame, as photographs do."""
    g = GraphBuilder()
    y = chain(g, g.input([1, 8, 12, 12]), 8, 24, 24, 8)

    def draw():
        field = g.rng.normal(size=(1, 8, 12, 12)).cumsum(axis=2).cumsum(axis=3) * g.rng.uniform(0.5, 1)
        return {"x0": field.astype(np.float32)}

    return Job(g, y, frames=frames, draw=draw)


@pytest.fixture(scope="module")
def job():
    return network()


def settings_of(**options):
    plain = ("accuracy_level", "tensor_bits")
    keyed = {key if key in plain else f"advanced_options:{key}": value for key, value in options.items()}
    return Settings.from_options(Options.parse(keyed))


def compiled(job, **options):
    return quantize(job.graph, job.frames, settings_of(**options))


def input_formats(graph):
    return [layer.inputs[0].quantization for layer in convs(graph)]


def test_no_options_mean_the_default_settings():
    assert settings_of() == settings_of(accuracy_level=2, quantization_scale_type=4) == Settings()


def test_the_same_frames_give_the_same_bytes(job):
    assert len({serialize(compiled(each)) for each in (job, network(), network())}) == 1


@pytest.mark.parametrize("frames", [1, 2, 8])
def test_the_default_beats_plain_calibration(frames):
    job = network(frames)
    assert job.decibels(compiled(job)) > job.decibels(compiled(job, accuracy_level=0))


def test_level_0_is_minimum_maximum_and_nearest(job):
    result = compiled(job, accuracy_level=0)
    before, after = convs(job.graph)[0], convs(result)[0]
    form = after.inputs[0].quantization
    assert form.scales.tolist() == [pytest.approx(np.ptp(job.frames) / 255)]
    steps = after.attributes["scales"][:, None, None, None] / form.scales
    assert np.abs(after.attributes["weights"] - before.attributes["weights"] / steps).max() < 0.501
    np.testing.assert_array_equal(after.attributes["bias"], before.attributes["bias"])


@pytest.mark.parametrize(
    "switch", ["activation_clipping", "weight_clipping", "bias_calibration", "channel_wise_quantization"]
)
def test_each_switch_acts_at_level_9_only(job, switch):
    off = dict.fromkeys(["activation_clipping", "weight_clipping", "bias_calibration"], 0)
    plain = serialize(compiled(job, accuracy_level=0))
    assert serialize(compiled(job, accuracy_level=9, mixed_precision_factor=1, **off)) == plain
    assert serialize(compiled(job, accuracy_level=9, mixed_precision_factor=1, **off | {switch: 1})) != plain
    assert settings_of(**{switch: 0}) == Settings()


@pytest.mark.parametrize("scale_type", [0, 1])
def test_symmetric_scale_types(job, scale_type):
    result = compiled(job, quantization_scale_type=scale_type, mixed_precision_factor=1)
    assert [form.zero_points.tolist() for form in input_formats(result)] == [[128], [0], [0]]
    assert all(np.frexp(form.scales)[0] == 0.5 for form in input_formats(result)) == (scale_type == 1)
    assert job.decibels(result) > 20


def widths(graph):
    return [(stored_type(layer.inputs[0]), layer.attributes["weights"].dtype.name) for layer in convs(graph)]


def test_the_lists_of_names_widen_what_they_name(job):
    narrow, wide, mixed = ("uint8", "int8"), ("int16", "int16"), ("uint8", "int16")
    lists = {
        ("output_feature_16bit_names_list", MIDDLE): [mixed, wide, narrow],
        ("output_feature_16bit_names_list", "x0"): [wide, narrow, narrow],
        ("params_16bit_names_list", MIDDLE): [mixed, narrow, narrow],
        ("params_16bit_names_list", "Conv_2:0"): [narrow, mixed, narrow],
    }
    for (option, name), expected in lists.items():
        assert widths(compiled(job, mixed_precision_factor=1, **{option: name})) == expected, (option, name)


def test_an_unknown_name_is_refused_with_near_ones():
    with pytest.raises(_engine.Error, match=r"params_16bit_names_list.*'head/conv'.*Did you mean 'head/Conv'"):
        check_names(settings_of(params_16bit_names_list="stem, head/conv"), ["stem", "head/Conv"])


def test_a_larger_factor_buys_accuracy(job):
    least, most = (job.decibels(compiled(job, mixed_precision_factor=factor)) for factor in (1, 4))
    assert most > least + 15


def test_weights_take_the_stated_width(job):
    result = compiled(job, tensor_bits=16, weight_bits=12)
    assert {np.abs(layer.attributes["weights"]).max() for layer in convs(result)} == {2047}


def test_progress_can_interrupt_every_stage(job):
    stages = {}
    quantize(job.graph, job.frames, Settings(), lambda stage, done, total: stages.setdefault(stage, []).append(done))
    assert len(stages) == 2 and all(steps == list(range(len(steps))) for steps in stages.values())

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quantize(job.graph, job.frames, Settings(), interrupt)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_written_range_file_replaces_calibration(job, tmp_path, encoding):
    path = tmp_path / "ranges.prototxt"
    first = compiled(job, quant_params_proto_path=path)
    text = path.read_text()
    path.write_text(text, encoding, newline="\r\n")
    quiet = [[frame[0] / 10] for frame in job.frames]
    second = quantize(job.graph, quiet, settings_of(quant_params_proto_path=path))
    for written, read in zip(input_formats(first), input_formats(second), strict=True):
        np.testing.assert_allclose(read.scales, written.scales, rtol=1e-6)
        np.testing.assert_array_equal(read.zero_points, written.zero_points)
    assert path.read_text(encoding) == text


def test_an_edited_maximum_overrides_the_channels(job, tmp_path):
    path = tmp_path / "ranges.prototxt"
    compiled(job, quant_params_proto_path=path, mixed_precision_factor=1)
    path.write_text(re.sub(rf'(?s)("{MIDDLE}".*?max: )\S+', r"\g<1>510", path.read_text()))
    assert input_formats(compiled(job, quant_params_proto_path=path))[1].scales.tolist() == [2]


def test_what_a_file_leaves_unset_is_calibrated(job, tmp_path):
    (path := tmp_path / "ranges.prototxt").write_text(f"""
        num_layers: 2  quant_type: SYMMETRIC
        layers {{ layer_name: "{MIDDLE}" bit_depth: 16 outputs {{ min: 0 max: 99 }} bias {{ size: 1 value: 2 }} }}
        layers {{ layer_name: "x0" bit_depth: 1 outputs {{ min: -3.40282347e+38 max: 3.40282347e+38 }} }}
    """)
    first, middle, _ = input_formats(compiled(job, quant_params_proto_path=path))
    assert range_of(first).high.max() < 1000
    assert middle.dtype == np.int16 and range_of(middle).high == pytest.approx(99)


def test_subgraphs_share_one_file(job, tmp_path):
    g = GraphBuilder()
    other = Job(g, g.conv(g.op("Relu", g.conv(g.input([1, 4, 6, 6]), 4, 4), name="other"), 4, 4))
    settings = settings_of(quant_params_proto_path=tmp_path / "ranges.prototxt")
    for each in (job, other):
        quantize(each.graph, each.frames, settings)
    assert {MIDDLE, "other:0"} <= set(re.findall(r'layer_name: "(.*)"', (tmp_path / "ranges.prototxt").read_text()))


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"layers {\n nonsense: 1 }", "2:2.*nonsense"),
        (b"\xff\xfe\x00", "can't decode"),
        (b'layers { layer_name: "elsewhere" }', "names no tensor"),
        (b'layers { layer_name: "relu1:0" outputs { min: 2 max: 1 } }', "min of 'relu1:0'"),
        (b'layers { layer_name: "relu1:0" outputs { min: nan max: 1 } }', "min of 'relu1:0'"),
    ],
)
def test_a_bad_range_file_is_named_and_kept(job, tmp_path, content, fault):
    (path := tmp_path / "ranges.prototxt").write_bytes(content)
    with pytest.raises(Error, match=rf"quant_params_proto_path.*ranges.prototxt.*{fault}"):
        compiled(job, quant_params_proto_path=path)
    assert path.read_bytes() == content


def test_a_missing_folder_is_refused_before_calibration(tmp_path):
    with pytest.raises(Error, match="folder does not exist"):
        settings_of(quant_params_proto_path=tmp_path / "absent" / "ranges.prototxt")

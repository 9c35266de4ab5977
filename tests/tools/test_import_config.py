"""Reading an import configuration and preparing its model, up to where compilation starts."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support.caffe_models import CaffeNet, classifier
from support.image_files import png
from support.onnx_graphs import GraphBuilder, run_on_cpu

from tidl_ep import Error
from tidl_ep._data.inputs import model_inputs
from tidl_ep._importers.ti_config.keys import read_config
from tidl_ep._importers.ti_config.prepare import prepare

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
PLANES = PIXELS.transpose(2, 0, 1)[None].astype(np.float32)
FILES = 'modelType = 2\ninputNetFile = "models/m.onnx"\noutputNetFile = out/net.bin\noutputParamsFile = out/io_\n'
CURRENT = FILES + "inData = list.txt\n"
OLDER = FILES + "sampleInData = a.png\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Its model is three negations, so that its output shows what it was given."""
    monkeypatch.chdir(tmp_path)
    g = GraphBuilder()
    Path("models").mkdir()
    onnx.save(g.model(g.op("Neg", g.op("Neg", g.op("Neg", g.input([1, 3, 6, 8]))))), "models/m.onnx")
    Image.fromarray(PIXELS).save("a.png")
    Path("list.txt").write_text("a.png 1\n" * 3)


def read(text, encoding="utf-8", **overrides):
    Path("config.txt").write_bytes(text.encode(encoding))
    return read_config(Path("config.txt"), overrides)


def model_sees(text, **overrides):
    prepared = prepare(read(text, **overrides))
    onnx.checker.check_model(prepared.model, full_check=True)
    return -run_on_cpu(prepared.model, prepared.frames[0].load())[0]


NORMALIZING = CURRENT + "inDataNorm = 1\ninMean = 1 2 3\ninScale = 0.5 0.25 2\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((NORMALIZING, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be")),
        (NORMALIZING.replace("\n", "\r\n").replace("/", "\\") + "\x1a", "utf-8"),
        (NORMALIZING.replace("\n", "\r"), "utf-8"),
        (NORMALIZING.replace("\n", '  # "größer" = 1\n\n'), "cp1252"),
        (NORMALIZING.replace(" ", "\t").replace("inMean", "  INMEAN"), "utf-8"),
        (NORMALIZING.replace(" = ", "=").replace("1 2 3", '"1, 2, 3"'), "utf-8"),
        (NORMALIZING.replace('"models/m.onnx"', "\u201cmodels/m.onnx\u201d").replace("= 2\n", "= ONNX\n"), "utf-8"),
    ],
)
def test_files_as_people_save_them_read_like_a_clean_one(text, encoding, caplog):
    prepared = prepare(read(text, encoding))
    (y,) = run_on_cpu(prepared.model, prepared.frames[0].load())
    np.testing.assert_allclose(-y[0].transpose(1, 2, 0), (PIXELS - np.array([1, 2, 3])) * [0.5, 0.25, 2])
    assert len(prepared.frames) == 3
    assert not caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("numParamBits = 3", "numParamBits = 3: expected one of 4, 5"),
        ("numParamBits = eight", "expected numbers"),
        ("numFrames = 0", "at least one frame"),
        ("inWidth = 8 8", "2 values for the model's 1 input"),
        ("inWidth 8", "expected `key = value`"),
        ('inData = "list.txt', "one quoted text"),
        ("inData = ghost.txt", "there is no such file"),
        ("inFileFormat = 3", "expected one of 0, 1, 2, 4"),
        ("inMean = 1 2\ninDataNorm = 1", "expected 1 or 3 numbers"),
        ("inScale = 0,5 0,5 0,5", "decimals with a point"),
        ("inMean = nan", "finite"),
        ("resizeWidth = 4", "less than the input's 8"),
        ("outDataNamesList = ghost", "no tensor 'ghost'"),
        ("outputNetFile = C:\\out\\net.bin", "Windows drive"),
        ("outputNetFile = out/", "this is a folder"),
        ("randParams = 1", "not supported"),
    ],
)
def test_a_bad_value_names_its_line(line, message):
    with pytest.raises(Error, match=rf"config\.txt, line 6: .*{message}"):
        prepare(read(CURRENT + line))


def test_an_empty_file_is_called_so():
    with pytest.raises(Error, match="has no settings"):
        read("# nothing\n")


def test_calibration_data_must_be_named():
    with pytest.raises(Error, match="inData: a file must be named"):
        read(FILES)


def test_keys_that_have_no_effect_by_mistake_are_reported(caplog):
    prepare(read(CURRENT + "numFrame = 1\ninMean = 5\nperfSimTool = ghost.exe"))
    assert "line 6: the unknown key numFrame is ignored; did you mean numFrames?" in caplog.text
    assert "inMean = 5: ignored, because inDataNorm is not 1" in caplog.text
    assert "perfSimTool" not in caplog.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CURRENT, {"tensor_bits": 8}),
        (CURRENT + "numParamBits = 12", {"tensor_bits": 16, "weight_bits": 12}),
        (CURRENT + "numFeatureBits = 16", {"tensor_bits": 16, "weight_bits": 12}),
        (CURRENT + "numParamBits = 32", {"tensor_bits": 32}),
        (OLDER + "numParamBits = 12\nquantizationStyle = 1", {"tensor_bits": 8, "weight_bits": 12}),
        (CURRENT + "quantizationStyle = 3", {"tensor_bits": 8, "quantization_scale_type": 1}),
        (CURRENT + "calibrationOption = 64", {"tensor_bits": 8, "accuracy_level": 0}),
        (
            CURRENT + "calibrationOption = 1",
            {
                "tensor_bits": 8,
                "accuracy_level": 9,
                "channel_wise_quantization": 1,
                "activation_clipping": 1,
                "weight_clipping": 0,
                "bias_calibration": 0,
            },
        ),
        (CURRENT + 'params16bitNamesList = "a, b c"', {"tensor_bits": 8, "params_16bit_names_list": "a,b,c"}),
    ],
)
def test_keys_become_provider_options(text, expected):
    assert {key.removeprefix("advanced_options:"): value for key, value in read(text).options.items()} == expected


def test_the_dialects_name_the_parameters_file_differently():
    assert (read(CURRENT).parameters_file, read(OLDER).parameters_file) == (Path("out/io_1.bin"), Path("out/io_"))


def test_overrides_win_and_sizes_crop():
    seen = model_sees(CURRENT + "inWidth = 8", inwidth=4, inHeight=2, resizeWidth=8, resizeHeight=6, inDataFormat=0)
    np.testing.assert_array_equal(seen, PLANES[:, ::-1, 2:4, 2:6])


def test_a_cut_at_both_ends():
    prepared = prepare(read(CURRENT, inDataNamesList="Neg_0:0", outDataNamesList="Neg_1:0", inElementType=6))
    assert [node.name for node in prepared.model.graph.node] == ["Neg_1"]
    np.testing.assert_array_equal(run_on_cpu(prepared.model, prepared.frames[0].load())[0], -PLANES)


def test_layouts():
    prepared = prepare(read(CURRENT, inLayout=1, outLayout=1))
    assert str(model_inputs(prepared.model)[0]) == "input 'x0_raw' (uint8, [1, 6, 8, 3])"
    np.testing.assert_array_equal(-run_on_cpu(prepared.model, prepared.frames[0].load())[0][0], PIXELS)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"preProcType": 4}, PLANES[:, ::-1]),
        ({"preProcType": 4, "inQuantFactor": 255}, PLANES[:, ::-1]),
        ({"preProcType": 4, "inQuantFactor": 65280}, PLANES[:, ::-1] / 256),
        ({"preProcType": 5, "inQuantFactor": 32640}, (PLANES - 128) / 128),
        ({"preProcType": 256, "inMean": 100, "inScale": 2}, (PLANES[:, ::-1] - 100) * 2),
        (
            {"preProcType": 6},
            (PLANES / 255 - np.c_[[0.485, 0.456, 0.406]][..., None]) / np.c_[[0.229, 0.224, 0.225]][..., None],
        ),
    ],
)
def test_the_older_dialects_preprocessing(keys, expected):
    np.testing.assert_allclose(model_sees(OLDER, **keys), expected, atol=1e-5)


def test_the_older_dialects_crops_and_clamp():
    rules = [prepare(read(OLDER, preProcType=recipe, inWidth=56, inHeight=28)).images for recipe in (2, 5)]
    assert [(rule.bgr, rule.resize_to) for rule in rules] == [(False, (64, 32)), (False, None)]
    Image.new("RGB", (8, 6), (255, 100, 255)).save("a.png")
    assert model_sees(OLDER, preProcType=1)[0, :, 0, 0].tolist() == [127, -17, 127]
    assert model_sees(OLDER, preProcType=2)[0, :, 0, 0].tolist() == [127, -28, 127]


def test_keys_of_later_releases(caplog):
    config = read(
        CURRENT,
        postProcType="Detection",
        logFileName="a.log",
        inDIM1=1,
        inYuvFormat=-1,
        executeQuantsTool=1,
        ddrLayers="1,2",
        foldBnInConv2D="true",
    )
    assert (config.post_processing, config.options["advanced_options:log_file_name"]) == (2, "a.log")
    assert prepare(config).frames and not caplog.text
    read(CURRENT, quantRangeExpansionFactor=1.5)
    assert "quantRangeExpansionFactor = 1.5: ignored" in caplog.text
    with pytest.raises(Error, match="raw YUV frames are not read"):
        read(CURRENT, inFileFormat=1, inYuvFormat=0)


def test_all_six_dimensions():
    g = GraphBuilder()
    onnx.save(g.model(g.op("Neg", g.input([1] * 6, declared=[None] * 6))), "models/m.onnx")
    sizes = {"numBatches": 2, "inDIM1": 3, "inDIM2": 4, "inNumChannels": 5, "inHeight": 6, "inWidth": 7}
    assert model_sees(CURRENT, inFileFormat=4, **sizes).shape == (2, 3, 4, 5, 6, 7)


def test_deep_images_keep_their_values_if_the_data_is_said_to_be_wide():
    Path("a.png").write_bytes(png(PIXELS.astype(np.uint16) * 16))
    np.testing.assert_array_equal(model_sees(CURRENT, inElementType=2), PLANES // 16)
    np.testing.assert_array_equal(model_sees(CURRENT, rawDataInElementType=2, inQuantFactor=2), PLANES * 8)


def test_raw_integers_are_codes_and_raw_floats_are_values():
    raw = {"inFileFormat": 1, "inData": "raw.bin", "inQuantFactor": 4, "inZeroPoint": 2}
    PLANES.astype("<i2").tofile("raw.bin")
    np.testing.assert_array_equal(model_sees(CURRENT, **raw, rawDataInElementType=3), (PLANES - 2) / 4)
    with pytest.raises(Error, match=r"288 bytes, but a frame of \[1, 3, 6, 8\] float32 has 576"):
        model_sees(CURRENT, **raw, rawDataInElementType=6)
    PLANES.tofile("raw.bin")
    np.testing.assert_array_equal(model_sees(CURRENT, **raw, rawDataInElementType=6), PLANES)


def test_a_caffe_model_is_converted_at_the_configured_size(tmp_path):
    net = CaffeNet((10, 3, 11, 14))
    classifier(net)
    prototxt, caffemodel = net.save(tmp_path)
    prepared = prepare(read(CURRENT, modelType=0, inputNetFile=prototxt, inputParamsFile=caffemodel, inWidth=20))
    assert model_inputs(prepared.model)[0].shape == (1, 3, 11, 20)
    assert run_on_cpu(prepared.model, prepared.frames[0].load())[0].sum() == pytest.approx(1)

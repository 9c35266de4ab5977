"""What can be checked without another Caffe reader. Values are compared with OpenCV's in peers/."""

import numpy as np
import onnx
import pytest
from support.caffe_models import NETWORKS, CaffeNet, classifier
from support.onnx_graphs import run_on_cpu

from tidl_ep import Error, check
from tidl_ep._importers.caffe.convert import convert_caffe
from tidl_ep._importers.caffe.weights import net_class

X = np.random.default_rng(1).normal(size=CaffeNet.shape).astype(np.float32)
CHANNELS = np.array([1.0, 2.0, 3.0, 4.0])


def per_channel(values):
    return values.reshape(4, 1, 1)


def converted(tmp_path, kind, parameters="", *blobs, bottoms="data"):
    net = CaffeNet()
    net.layer(kind, bottoms, parameters, *blobs)
    return convert_caffe(*net.save(tmp_path))


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_is_valid_onnx_with_the_shape_that_it_declares(name, tmp_path):
    net = CaffeNet()
    NETWORKS[name](net)
    model = convert_caffe(*net.save(tmp_path))
    onnx.checker.check_model(model, full_check=True)
    declared = [size.dim_value for size in model.graph.output[0].type.tensor_type.shape.dim]
    assert list(run_on_cpu(model, {"data": X})[0].shape) == declared


NORMALIZED = (X - per_channel(CHANNELS)) / np.sqrt(per_channel(CHANNELS**2) + 1e-5)
AFFINE = NORMALIZED * per_channel(-CHANNELS) + 0.5
SCALE_AND_BIAS = -CHANNELS, np.full(4, 0.5)
SUMS = 2 * CHANNELS, 2 * CHANNELS**2, np.array([2.0])
AVERAGES, UNUSED = (CHANNELS, CHANNELS**2), np.array([7.0])


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (("BatchNorm", "", *SUMS), NORMALIZED),
        (("BatchNorm", "", *AVERAGES, np.zeros(1)), NORMALIZED),  # 0.16
        (("BatchNorm", "", *(b.reshape(1, -1, 1, 1) for b in (*SCALE_AND_BIAS, UNUSED, *AVERAGES))), AFFINE),  # 0.14
        (("BatchNorm", "", *SCALE_AND_BIAS, *AVERAGES, UNUSED), AFFINE),  # 0.15
        (("BatchNorm", "", *(b.reshape(1, -1, 1, 1) for b in (*SCALE_AND_BIAS, *AVERAGES, UNUSED))), AFFINE),
        (("BatchNorm", "batch_norm_param { scale_bias: true eps: 0 }", *AVERAGES, UNUSED, *SCALE_AND_BIAS), AFFINE),
        (("Upsample", "upsample_param { scale: 3 }"), X.repeat(3, 2).repeat(3, 3)),
        (("Upsample", "upsample_param { scale: 0.5 stride_w: 3 }"), X.repeat(2, 2).repeat(3, 3) / 2),
        (
            ("Pooling", "pooling_param { pool: AVE kernel_size: 1 stride: 2 }"),
            np.pad(X[..., ::2, ::2], [(0, 0)] * 3 + [(0, 1)]),
        ),
        (
            ("Pooling", "pooling_param { kernel_size: 1 stride: 2 }"),
            np.pad(X[..., ::2, ::2], [(0, 0)] * 3 + [(0, 1)], constant_values=np.finfo("f").min),
        ),
        (("Bias", "", CHANNELS), X + per_channel(CHANNELS)),
        (("Permute", "permute_param { order: 0 order: 2 }"), X.transpose(0, 2, 1, 3)),
        (("Clip", "clip_param { min: -0.5 max: 1 }"), X.clip(-0.5, 1)),
        (("ArgMax", "argmax_param { axis: 1 }"), X.argmax(1, keepdims=True)),
        (("ArgMax",), np.full((1, 1, 1, 1), X.argmax())),
        (("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }"), X * 0.75),
        (
            ("ConvolutionDepthwise", "convolution_param { num_output: 4 kernel_size: 1 bias_term: false }", CHANNELS),
            X * per_channel(CHANNELS),
        ),
    ],
)
def test_layers_against_their_definitions(layer, expected, tmp_path):
    (actual,) = run_on_cpu(converted(tmp_path, *layer), {"data": X})
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_axpy(tmp_path):
    net = CaffeNet()
    gate = net.layer("Pooling", "data", "pooling_param { pool: MAX global_pooling: true }")
    net.layer("Axpy", [gate, "data", net.layer("TanH", "data")])
    (actual,) = run_on_cpu(convert_caffe(*net.save(tmp_path)), {"data": X})
    np.testing.assert_allclose(actual, X.max((2, 3), keepdims=True) * X + np.tanh(X), atol=1e-5)


def test_a_maximum_ignores_its_coefficients(tmp_path):
    net = CaffeNet()
    net.layer("Eltwise", ["data", net.layer("TanH", "data")], "eltwise_param { operation: MAX coeff: -1 coeff: 5 }")
    (actual,) = run_on_cpu(convert_caffe(*net.save(tmp_path)), {"data": X})
    np.testing.assert_allclose(actual, np.maximum(X, np.tanh(X)), atol=1e-5)


def test_a_silenced_blob_is_no_output(tmp_path):
    net = CaffeNet()
    net.layer("Slice", "data", tops=["kept", "unwanted"])
    net.text += 'layer { name: "hush" type: "Silence" bottom: "unwanted" }'
    assert [value.name for value in convert_caffe(*net.save(tmp_path)).graph.output] == ["kept"]


def test_segnets_upsample_returns_each_maximum_to_its_place(tmp_path):
    net = CaffeNet()
    net.layer("Pooling", "data", "pooling_param { kernel_size: 2 stride: 2 }", tops=["pooled", "mask"])
    net.layer("Upsample", ["pooled", "mask"], "upsample_param { scale: 2 pad_out_h: true }", tops=["y"])
    files = net.save(tmp_path)
    pooled, mask, y = run_on_cpu(convert_caffe(*files, outputs=["pooled", "mask", "y"]), {"data": X})
    np.testing.assert_array_equal(y, np.where(pooled.repeat(2, 2).repeat(2, 3)[:, :, :11] == X, X, 0))
    np.testing.assert_array_equal(
        np.take_along_axis(X.reshape(4, -1), mask.reshape(4, -1).astype(int), 1), pooled.reshape(4, -1)
    )
    assert check(files[0]).cpu_nodes == 0


def test_a_blob_written_in_place_keeps_its_name_for_its_last_contents(tmp_path):
    net = CaffeNet()
    classifier(net)
    model = convert_caffe(*net.save(tmp_path), outputs=["convolution0"])
    assert [node.name for node in model.graph.node] == ["convolution0", "batchnorm1", "scale2/Mul", "scale2", "relu3"]
    assert list(model.graph.node[-1].output) == ["convolution0"]
    assert run_on_cpu(model, {"data": X})[0].min() == 0


def test_an_unknown_layer_is_named_unless_the_network_ends_before_it(tmp_path):
    net = CaffeNet()
    net.layer("DetectionOutput", net.conv("data", 4, 2))
    files = net.save(tmp_path)
    with pytest.raises(Error, match=r"net.prototxt, line 4: layer 'detectionoutput1': the type 'DetectionOutput'"):
        convert_caffe(*files)
    assert len(convert_caffe(*files, outputs=["convolution0"]).graph.node) == 1


def test_the_older_format_and_layers_for_training(tmp_path):
    (tmp_path / "net.prototxt").write_text(
        """name: 'older'  input: "data"  input_dim: [1, 4, 11, 14]
        layers { name: "fc" type: INNER_PRODUCT bottom: "data" top: "fc" blobs_lr: 1  # a comment
                 inner_product_param: < num_output: 2; bias_term: false, weight_filler { type: "xavier" } > }
        layers { name: "loss" type: SOFTMAX_LOSS bottom: "fc" bottom: "label" include { phase: TRAIN } }""",
        encoding="utf-16",
        newline="\r\n",
    )
    weights, stored = np.random.default_rng(0).normal(size=(2, X.size)), net_class()()
    blob = {"num": [1], "channels": [1], "height": [2], "width": [X.size], "data": weights.ravel().tolist()}
    stored.layers.add(name=[b"fc"]).blobs.add(**blob)
    (tmp_path / "net.caffemodel").write_bytes(stored.SerializeToString())
    (actual,) = run_on_cpu(convert_caffe(tmp_path / "net.prototxt", tmp_path / "net.caffemodel"), {"data": X})
    np.testing.assert_allclose(actual[0], weights @ X.ravel(), atol=1e-3)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (("ReLU", "relu_param { ceiling: 6 }"), r"relu_param\.ceiling is not supported"),
        (("ReLU", "relu_param { negative_slope: steep }"), "negative_slope must be a finite number"),
        (("ReLU", "relu_param { negative_slope: }"), "line 3: expected a value"),
        (("ReLU", "relu_param {"), "line 3: this block is never closed"),
        (("ReLU", "a {" * 100), "nested more than"),
        (("ReLU", 'bottom: "data"'), "cannot take 2 bottoms"),
        (("ReLU", 'bottom: "ghost"'), "no earlier layer writes its bottom 'ghost'"),
        (("PReLU",), "not in the .caffemodel"),
        (("PReLU", "", (5,)), r"shape \[4, 1, 1\], but the .caffemodel has \[5\]"),
        (("Pooling", "pooling_param { pool: STOCHASTIC }"), "supported are MAX, AVE"),
        (("Pooling", "pooling_param { kernel_size: 40 }"), "does not fit"),
        (("Pooling", "pooling_param { kernel_size: 2 stride: 0 }"), "stride must be a whole number from 1"),
        (("Upsample",), "disagree on its default"),
        (("Eltwise", 'bottom: "data" eltwise_param { operation: PROD coeff: [1, 2] }'), "takes no coeff"),
        (("Reshape", "reshape_param { shape { dim: 5 } }"), "number of elements"),
    ],
)
def test_a_faulty_layer_is_refused_with_its_line(layer, message, tmp_path):
    with pytest.raises(Error, match=message):
        converted(tmp_path, *layer)


def test_swapped_files_are_named(tmp_path):
    net = CaffeNet()
    classifier(net)
    prototxt, caffemodel = net.save(tmp_path)
    with pytest.raises(Error, match=r"net\.caffemodel is not a text file"):
        convert_caffe(caffemodel, prototxt)
    with pytest.raises(Error, match=r"net\.prototxt is not a \.caffemodel"):
        convert_caffe(prototxt, prototxt)

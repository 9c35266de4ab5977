"""What can be checked without LiteRT. Every operator's values are compared with its in peers/litert.py."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from support.onnx_graphs import run_on_cpu, session_options
from support.tflite_files import TfliteNet
from support.tflite_models import CASES, depthwise, features, network

import tidl_ep
from tidl_ep import Error
from tidl_ep._importers.interface import Request
from tidl_ep._importers.tflite.convert import convert_tflite


@pytest.fixture
def converted(tmp_path):
    return lambda net, **request: convert_tflite(Request(net.save(tmp_path / "m.tflite"), **request))


def kinds(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("name", CASES)
def test_every_network_is_valid_onnx_with_the_ends_that_it_declares(name, converted):
    model = converted(net := network(name))
    onnx.checker.check_model(model, full_check=True)
    optimising = session_options(ort.GraphOptimizationLevel.ORT_ENABLE_ALL)
    results = ort.InferenceSession(model.SerializeToString(), optimising, ["CPUExecutionProvider"]).run(
        None, net.feeds()
    )
    for tensor, value, result in zip(net.outputs, model.graph.output, results, strict=True):
        assert (value.name, result.dtype) == (tensor.name, tensor.dtype)
        assert [size.dim_value for size in value.type.tensor_type.shape.dim] == list(result.shape)


@pytest.mark.parametrize("name", ["classifier", "segmenter", "segmenter_int8", "atrous", "channels_first_input"])
def test_axes_move_only_at_the_ends(name, converted):
    expected = {"classifier": 1, "channels_first_input": 0}.get(name, 2)
    assert kinds(converted(network(name))).count("Transpose") == expected


@pytest.mark.parametrize("codes", ["int8", "uint8", "int16"])
def test_a_quantized_model_is_offloaded_with_its_own_scales(codes, tmp_path, converted):
    net = network(f"multiplier_{codes}")
    feeds, model = net.feeds(), converted(net)
    compiled = tidl_ep.compile(tmp_path / "m.tflite", {name: x // 50 for name, x in feeds.items()})
    assert compiled.placement.cpu_nodes == 0
    (layer,) = (layer for layer in tidl_ep.inspect(compiled.artifacts).layers if layer.kind == "conv")
    assert layer.weight_bits == 8
    (outputs,) = tidl_ep.run(tmp_path / "m.tflite", compiled.artifacts, feeds)
    np.testing.assert_allclose(*outputs.values(), *run_on_cpu(model, feeds), atol=1)


def test_a_quantized_pad_joins_its_convolution(converted):
    assert "Pad" not in kinds(converted(network("padded_conv_int8")))


def test_sparse_blocks_land_in_their_places(converted):
    (weights,) = (x for x in converted(network("sparse_weights")).graph.initializer if list(x.dims) == [3, 4])
    assert onnx.numpy_helper.to_array(weights).tolist() == [[1, 2, 3, 4], [0, 0, 0, 0], [0, 0, 5, 6]]


def test_early_dynamic_range_weights_are_signed(converted):
    net = TfliteNet()
    net.op("FULLY_CONNECTED", net.input(1, 2), net.constant(np.uint8([[255, 2]]), scale=0.5), options="FullyConnected")
    assert run_on_cpu(converted(net), {"t0": np.float32([[4, 10]])})[0].item() == 8


@pytest.mark.parametrize("name", ["fast_detector", "regular_detector"])
def test_unused_rows_of_detections_are_zero(name, converted):
    boxes, classes, scores, (count,) = run_on_cpu(converted(net := network(name)), net.feeds())
    found = int(count)
    assert 0 < found < scores.shape[1] == 40 and scores[0, found - 1] >= 0.5 and (np.diff(scores) <= 0).all()
    assert not any(table[:, found:].any() for table in (boxes, classes, scores))


def test_a_score_at_the_threshold_counts(converted):
    net = network("fast_detector")
    net.operators[-1][1][1] = net.constant(np.full((1, 70, 4), 0.5))
    assert run_on_cpu(converted(net), net.feeds())[3] > 0


def open_network():
    net = TfliteNet()
    x = net.conv(net.input(1, 1, 1, 4, signature=(-1, -1, -1, 4)), 4, 4, stride=2)
    size = net.op("SLICE", net.op("SHAPE", net.inputs[0], out=net.tensor("i")), [1], [2], out=net.tensor("i"))
    depthwise(net, net.op("RESIZE_BILINEAR", x, size, options="ResizeBilinear"), 4)
    return net


@pytest.mark.parametrize("shape", [(1, 9, 6, 4), (1, 4, 7, 4)])
def test_open_sizes_stay_open(shape, converted, tmp_path):
    feeds = {"t0": np.random.default_rng(0).normal(size=shape).astype("f")}
    (expected,) = run_on_cpu(converted(open_network(), resize=lambda _: [shape]), feeds)
    np.testing.assert_allclose(*run_on_cpu(converted(open_network()), feeds), expected, atol=1e-5)
    assert expected.shape == shape and tidl_ep.check(tmp_path / "m.tflite").cpu_nodes == 0


def test_an_operator_that_needs_the_sizes_says_how_to_give_them(converted):
    net = open_network()
    net.op("SPACE_TO_BATCH_ND", net.tensors[-1], [2, 2], [[0, 0], [0, 0]])
    with pytest.raises(Error, match=r"the SPACE_TO_BATCH_ND that writes .* convert --shape"):
        converted(net)


def test_unsupported_operators_are_named_unless_they_are_cut_away(converted):
    net = TfliteNet()
    x = net.op("Homemade", net.input(), out=net.real((1, 7, 10, 4)))
    net.op("SVDF", y := net.op("TANH", x))
    with pytest.raises(Error, match=r"not supported: Homemade \(at 't1'\), SVDF \(at 't3'\)"):
        converted(net)
    assert kinds(converted(net, inputs=[x.name], outputs=[y.name])) == ["Tanh"]


def test_names_may_repeat_and_outputs_may_be_the_same(converted):
    net = TfliteNet()
    x = features(net)
    net.outputs = [x, net.op("RESHAPE", x, [1, 7, 10, 4]), net.op("TRANSPOSE", x, [0, 1, 2, 3]), net.constant([1.0])]
    for tensor in net.tensors[1:]:
        tensor.name = "same"
    onnx.checker.check_model(model := converted(net), full_check=True)
    first, second, third, constant = run_on_cpu(model, net.feeds())
    assert np.array_equal(first, second) and np.array_equal(first, third) and constant == 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n: n.conv(n.input(), 4, 4, stride=0), "strides .* out of range"),
        (lambda n: n.conv(n.input(), 3, 4), "weights do not fit"),
        (lambda n: n.conv(n.input(), 4, 4, FusedActivationFunction=5), "fused activation"),
        (lambda n: n.op("RESHAPE", n.input(), [3, 5]), "cannot become"),
        (lambda n: n.op("RELU", n.real()), "no earlier operator writes"),
        (lambda n: n.op("RELU", n.input(kind="STRING")), "has the type STRING"),
        (lambda n: n.op("edgetpu-custom-op", n.input()), "compiled for the Edge TPU"),
    ],
)
def test_a_faulty_operator_is_refused(build, message, converted):
    build(net := TfliteNet())
    with pytest.raises(Error, match=rf"m\.tflite.*{message}"):
        converted(net)


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    content = network("classifier_int8").save(path := tmp_path / "m.tflite").read_bytes()
    for size in range(0, len(content) - 16, 97):
        path.write_bytes(content[:size])
        with pytest.raises(Error, match=r"is damaged or cut short|is not a TFLite model"):
            convert_tflite(Request(path))

import pytest
from support.lowering import assert_lowers, assert_refused
from support.onnx_graphs import GraphBuilder
from support.sessions import assert_offloads

FORMS = {
    "depthwise": ([2, 6, 9, 8], [6, 1, 3, 4], {"group": 6}),
    "depthwise with many taps": ([1, 4, 9, 9], [4, 1, 7, 7], {"group": 4, "pads": [1, 0, 2, 1], "strides": [2, 1]}),
    "few filters": ([2, 16, 9, 8], [2, 16, 3, 2], {"dilations": [2, 1], "strides": [1, 2]}),
    "many filters": ([2, 3, 7, 8], [8, 3, 3, 3], {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    "pointwise": ([1, 8, 5, 6], [3, 8, 1, 1], {}),
    "groups": ([2, 6, 5, 6], [12, 2, 2, 3], {"group": 3, "pads": [1] * 4}),
    "one dimension": ([2, 4, 9], [4, 2, 3], {"group": 2}),
    "three dimensions": ([1, 4, 4, 5, 5], [1, 4, 2, 2, 3], {}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form(name):
    image, kernel, attributes = FORMS[name]
    g = GraphBuilder()
    y = g.op("Conv", g.input(image), g.input(kernel), g.rng.normal(size=kernel[0]), **attributes)
    assert_lowers(g.model(y), g.feeds())


@pytest.mark.parametrize("taps", [1, 3])
def test_a_mask_head_with_any_number_of_instances(taps):
    g = GraphBuilder()
    features = g.input([1, 8, 6, 7], declared=[1, 8, None, None])
    y = g.op("Conv", features, g.input([5, 8, taps, taps], declared=[None, 8, taps, taps]))
    assert_lowers(g.model(y), g.feeds(), g.feeds(x0=[1, 8, 9, 4], x1=[2, 8, taps, taps]))


def test_a_kernel_of_unknown_size_is_refused():
    g = GraphBuilder()
    y = g.op("Conv", g.input([1, 2, 6, 6]), g.input([2, 2, 3, 3], declared=[2, 2, None, None]))
    assert_refused(g.model(y), "Conv", "may change its size")


def test_a_siamese_tracker():
    g = GraphBuilder()
    template, search = (g.op("Relu", g.conv(g.input([1, 3, side, side]), 3, 16)) for side in (5, 16))
    match = g.op("Conv", search, g.op("Reshape", template, [16, 1, 5, 5]), group=16)
    assert_offloads(g.model(g.conv(match, 16, 2, kernel=1), g.op("Conv", search, template)), g.frames())

from itertools import product

import pytest
from support.lowering import assert_lowers, assert_refused, kinds
from support.onnx_graphs import GraphBuilder


def operands(g, shapes, constant):
    return [g.rng.normal(size=shape) if i == constant else g.input(shape) for i, shape in enumerate(shapes)]


@pytest.mark.parametrize("constant", [0, 1, None])
def test_gemm(constant):
    for flip_a, flip_b, bias in product((0, 1), (0, 1), (None, [], [5], [3, 1], [3, 5])):
        g = GraphBuilder()
        a, b = operands(g, [[4, 3] if flip_a else [3, 4], [5, 4] if flip_b else [4, 5]], constant)
        c = None if bias is None else g.input(bias) if flip_a else g.rng.normal(size=bias)
        assert_lowers(g.model(g.op("Gemm", a, b, c, transA=flip_a, transB=flip_b, alpha=-0.5, beta=3.0)), g.feeds())


@pytest.mark.parametrize("constant", [0, 1, None])
@pytest.mark.parametrize(
    "shapes",
    [
        ([3, 4], [4, 5]),
        ([4], [4, 5]),
        ([3, 4], [4]),
        ([4], [4]),
        ([4], [1, 4, 5]),
        ([2, 6, 3, 4], [4, 5]),
        ([3, 4], [2, 6, 4, 5]),
        ([2, 3, 4], [1, 4, 5]),
        ([3, 4], [1, 1, 4, 5]),
        ([2, 1, 3, 4], [6, 4, 5]),
    ],
)
def test_matmul(shapes, constant):
    g = GraphBuilder()
    assert_lowers(g.model(g.op("MatMul", *operands(g, shapes, constant))), g.feeds())


def test_a_linear_layer_on_an_image_needs_no_transposes_of_its_own():
    g = GraphBuilder()
    x = g.op("Transpose", g.conv(g.input([1, 4, 5, 5]), 4, 8), perm=[0, 2, 3, 1])
    y = g.op("Add", g.op("MatMul", x, g.weights(8, 6)), g.weights(6))
    graph = assert_lowers(g.model(y), g.feeds())
    assert kinds(graph) == ["transpose", "conv", "conv"]
    assert graph.layers[-1].function is None


@pytest.mark.parametrize("constant", [0, 1, None])
@pytest.mark.parametrize(
    "equation",
    ["ij,jk->ik", "kj,ji", "bhid,bhjd->bhij", "bchw,nc->bnhw", "bqc,bchw->bqhw", "i,i", "i,j->ji", "ihd,hdk->ki"],
)
def test_einsum(equation, constant):
    g = GraphBuilder()
    shapes = [[2 + ord(letter) % 4 for letter in term] for term in equation.partition("->")[0].split(",")]
    assert_lowers(g.model(g.op("Einsum", *operands(g, shapes, constant), equation=equation)), g.feeds())


def test_einsum_with_an_ellipsis_and_changing_sizes():
    g = GraphBuilder()
    a, b = g.input([2, 3, 4, 5], declared=[None, 3, None, 5]), g.input([2, 3, 6, 5], declared=[None, 3, None, 5])
    y = g.op("Einsum", g.op("Einsum", a, b, equation="...id, ...jd -> ...ij"), equation="...ij->...ji")
    assert_lowers(g.model(y), g.feeds(), g.feeds(x0=[1, 3, 2, 5], x1=[1, 3, 7, 5]))


@pytest.mark.parametrize(("equation", "reason"), [("ii->i", "diagonal"), ("ij->i", "sums over")])
def test_einsum_that_is_no_product_is_refused(equation, reason):
    g = GraphBuilder()
    assert_refused(g.model(g.op("Einsum", g.input([3, 3]), equation=equation)), "Einsum", reason)

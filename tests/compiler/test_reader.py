import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.lowering import assert_lowers

from tidl_ep._compiler.read.reader import read_graph
from tidl_ep._engine import Error


def size(g, x, axis):
    return g.op("Gather", g.op("Shape", x), [axis])


def test_weights_may_be_inputs_constant_nodes_or_expressions(g):
    kernel = g.op("Constant", value=numpy_helper.from_array(g.weights(3, 3, 2, 4).astype("f")))
    scaled = g.op("Mul", g.op("Transpose", kernel, perm=[3, 2, 0, 1]), g.op("Constant", value_float=2.0))
    model = g.model(g.op("Conv", g.input([1, 2, 5, 5]), scaled, g.weights(4)))
    model.graph.input.extend(helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in g.initializers)
    assert [value.name for value in read_graph(model).inputs] == ["x0"]
    assert_lowers(model, g.feeds())


def test_sparse_weights(g):
    model = g.model(g.op("Add", g.input([2, 2]), "sparse"))
    entries, indices = numpy_helper.from_array(np.float32([5, 7]), "sparse"), numpy_helper.from_array(np.array([1, 2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(entries, indices, [2, 2]))
    assert read_graph(model).nodes[0].input(1).constant.tolist() == [[0, 5], [7, 0]]


def test_nodes_out_of_order_keep_their_indices(g):
    model = g.model(g.op("Exp", g.op("Relu", g.input([3]))))
    model.graph.node.reverse()
    assert [(node.index, node.op_type) for node in read_graph(model).nodes] == [(1, "Relu"), (0, "Exp")]


def test_a_cycle_and_a_missing_tensor_are_named(g):
    model = g.model(g.op("Exp", g.op("Relu", g.input([3]))))
    for source, message in (("Exp_1:0", "cycle"), ("absent", "'absent'")):
        model.graph.node[0].input[0] = source
        with pytest.raises(Error, match=message):
            read_graph(model)


def test_stale_shapes_of_inner_tensors_are_ignored(g):
    model = onnx.shape_inference.infer_shapes(g.model(g.op("Exp", g.op("Relu", g.input([1, 3])))))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    assert read_graph(model).outputs[0].shape == (None, 3)


def test_static_sizes_survive_a_computed_shape(g):
    x = g.input([2, 7, 24], declared=["batch", "tokens", 24])
    heads = g.op("Reshape", x, g.op("Concat", size(g, x, 0), size(g, x, 1), [-1, 8], axis=0))
    rows = g.op("Reshape", heads, g.op("Concat", g.op("Mul", size(g, x, 0), size(g, x, 1)), [-1], axis=0))
    outputs = read_graph(g.model(heads, rows, size(g, rows, 1))).outputs
    assert [value.shape for value in outputs[:2]] == [(None, None, 3, 8), (None, 24)]
    assert outputs[2].constant.tolist() == [24]


def test_sizes_with_one_name_are_not_assumed_equal(g):
    x = g.input([2, 6], declared=["any", "any"])
    y = g.op("Reshape", x, g.op("Concat", size(g, x, 0), size(g, x, 0), [-1], axis=0))
    assert_lowers(g.model(y), g.feeds())


def test_the_shape_of_a_pytorch_expand(g):
    target = g.op("Concat", size(g, g.input([2, 5], declared=["batch", 5]), 0), [-1, -1], axis=0)
    ones = g.op("ConstantOfShape", g.op("Shape", target), value=numpy_helper.from_array(np.array([1])))
    y = g.op("Expand", g.weights(1, 1, 8), g.op("Where", g.op("Equal", target, g.op("Mul", ones, -1)), ones, target))
    assert read_graph(g.model(y)).outputs[0].shape == (None, 1, 8)
    assert_lowers(g.model(y), g.feeds())


def test_what_nested_bodies_read_is_captured(g):
    def branch(*nodes):
        result = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, [3])
        return helper.make_graph(nodes, "branch", [], [result])

    x, flag = g.op("Relu", g.input([3])), g.input([], dtype=bool)
    inner = branch(helper.make_node("Exp", [x], ["e"]), helper.make_node("Neg", ["e"], ["n"]))
    outer = branch(helper.make_node("If", [flag], ["chosen"], then_branch=inner, else_branch=inner))
    node = read_graph(g.model(g.op("If", flag, then_branch=outer, else_branch=outer))).nodes[-1]
    assert [value.name for value in node.captured] == [flag, x]


def test_random_numbers_are_not_folded(g):
    (noise,) = read_graph(g.model(g.op("RandomNormalLike", np.zeros(3)))).outputs
    assert noise.constant is None
    assert not noise.from_shapes

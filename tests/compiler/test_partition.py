from graphlib import TopologicalSorter

import numpy as np
import pytest
from support.onnx_graphs import GraphBuilder

from tidl_ep._compiler.lower import lower
from tidl_ep._compiler.partition import Rules, partition
from tidl_ep._compiler.read.reader import read_graph

NO_SINE = Rules(denied_types={"Sin"})


def place(model, rules=None):
    """The operators of each group, and the reason for each operator on the CPU."""
    placement = partition(read_graph(model), rules)
    assert all(why.reason and why.remedy for why in placement.refusals.values())
    groups = [[node.op_type for node in group.nodes] for group in placement.groups]
    return groups, {node.op_type: why.reason for node, why in placement.refusals.items()}


def linear(g, x, width=4, name=None):
    return g.op("MatMul", x, g.weights(4, width), name=name)


def test_branches_that_cross_on_the_cpu_make_no_cycle(g):
    x = g.input([2, 4])
    p, q = linear(g, x), linear(g, x)
    outputs = [linear(g, g.op("Add", a, g.op("Sin", b))) for a, b in ((p, q), (q, p))]
    assert place(g.model(*outputs), NO_SINE)[0] == [["MatMul"] * 2, ["Add", "MatMul"] * 2]


@pytest.mark.parametrize("max_nodes", [None, 3])
def test_random_graphs_stay_acyclic_and_every_node_has_one_place(max_nodes):
    for seed in range(30):
        g = GraphBuilder(seed=seed)
        tensors = [g.input([2, 4])]
        for op in g.rng.choice(["MatMul", "Sin", "Add", "Add", "Relu"], 25).tolist():
            a, b = g.rng.choice(tensors[-5:], 2).tolist()
            tensors.append(linear(g, a) if op == "MatMul" else g.op(op, *([a, b] if op == "Add" else [a])))
        graph = read_graph(g.model(*tensors[-3:]))
        placement = partition(graph, Rules(denied_types={"Sin"}, max_nodes=max_nodes))
        units = {node: group for group in placement.groups for node in group.nodes}
        assert len(units) + len(placement.refusals) == len(graph.nodes)
        assert all(len(group.nodes) <= (max_nodes or 25) for group in placement.groups)
        order = TopologicalSorter()
        for node in graph.nodes:
            before = {units.get(value.producer, value.producer) for value in node.reads}
            order.add(units.get(node, node), *before - {units.get(node), None})
        order.prepare()  # raises on a cycle


def test_light_work_joins_the_subgraph_that_uses_it(g):
    x = g.input([2, 4])
    y = linear(g, g.op("Add", g.op("Relu", x), g.op("Sin", linear(g, x))))
    assert place(g.model(y), NO_SINE)[0] == [["MatMul"], ["Relu", "Add", "MatMul"]]


def test_a_light_island_stays_on_the_cpu_unless_it_is_allowed(g):
    model = g.model(g.op("Relu", g.op("Sin", linear(g, g.input([2, 4]))), name="last"))
    groups, reasons = place(model, NO_SINE)
    assert groups == [["MatMul"]]
    assert "light work" in reasons["Relu"]
    groups, reasons = place(model, Rules(allowed_names={"last"}))
    assert groups == [["Relu"]]
    assert "not on the allow list" in reasons["MatMul"]


def test_an_unnamed_node_is_denied_by_its_output(g):
    model = g.model(linear(g, hidden := linear(g, g.input([2, 4]))))
    model.graph.node[0].name = ""
    assert place(model, Rules(denied_names={hidden})) == ([["MatMul"]], {"MatMul": "it is on the deny list"})


def test_the_subgraphs_with_most_work_are_kept(g):
    y = linear(g, g.op("Sin", linear(g, g.input([2, 4]))), 50, name="large")
    placement = partition(read_graph(g.model(y)), Rules(denied_types={"Sin"}, max_subgraphs=1))
    assert [node.name for group in placement.groups for node in group.nodes] == ["large"]
    assert list(placement.multiply_accumulates.values()) == [32, 0, 400]


def test_no_truth_value_crosses_a_boundary(g):
    y = linear(g, g.input([2, 4], declared=[None, 4]))
    is_short = g.op("Not", g.op("Greater", g.op("Shape", y), 3))
    groups, reasons = place(g.model(y, is_short))
    assert groups == [["MatMul", "Shape"]]
    assert "bool" in reasons["Not"]
    assert "bool" in reasons["Greater"]


def test_a_constant_that_two_subgraphs_need_is_made_on_the_cpu(g):
    weights = g.op("Transpose", g.weights(4, 4))
    model = g.model(g.op("MatMul", g.op("Sin", g.op("MatMul", g.input([2, 4]), weights)), weights))
    placement = partition(read_graph(model), NO_SINE)
    assert [node.op_type for node in placement.refusals] == ["Transpose", "Sin"]
    for group in placement.groups:
        assert [tensor.name for tensor in lower(group).inputs] == [value.name for value in group.inputs]


def test_a_boundary_moves_off_an_invented_name(g):
    x = g.input([2, 4])
    product = linear(g, x)
    y = g.op("Sin", g.op("Relu", product))
    groups, reasons = place(g.model(y), Rules(denied_types={"Sin"}, model_names={x, product, y}))
    assert groups == [["MatMul"]]
    assert "invented" in reasons["Relu"]


def test_a_node_that_nothing_uses_is_left_out(g):
    x = g.input([2, 4])
    g.op("Relu", x)
    assert place(g.model(linear(g, x))) == ([["MatMul"]], {"Relu": "nothing uses its result"})


def test_a_chain_of_five_thousand_nodes(g):
    x = g.input([2, 4])
    weights = g.constant(np.eye(4))
    for position in range(2500):
        x = g.op("Sin" if position % 10 == 9 else "Relu", g.op("MatMul", x, weights))
    groups, _ = place(g.model(x), NO_SINE)
    assert [len(group) for group in groups] == [19] * 250


@pytest.mark.parametrize("op_type", ["Einsum", "Conv", "Shape", "Relu", "Loop"])
def test_a_custom_operator_is_not_taken_for_the_standard_one_of_its_name(op_type, g):
    model = g.model(g.op(op_type, g.input([1, 2, 4, 4]), "x0", domain="example"))
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    graph = read_graph(model)
    assert list(partition(graph).multiply_accumulates.values()) == [0]
    assert not graph.outputs[0].from_shapes and not graph.outputs[0].exact

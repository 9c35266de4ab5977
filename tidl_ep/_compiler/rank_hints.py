"""Recovers ranks that inference loses, as behind a custom operator, from the nodes that read those tensors."""

import onnx

_KEEP_RANK = {
    *("Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Elu", "Gelu", "Softmax"),
    *("Identity", "Cast", "BatchNormalization", "InstanceNormalization", "Pad", "Resize", "Slice", "Concat"),
}


def declare_implied_ranks(graph: onnx.GraphProto) -> None:
    """The nodes must be in an order in which they can run."""
    infos = {info.name: info.type.tensor_type for info in (*graph.input, *graph.value_info, *graph.output)}
    ranks = {name: len(info.shape.dim) for name, info in infos.items() if info.HasField("shape")}
    ranks |= {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    for node in reversed(graph.node):
        rank = None if node.domain else _rank_of_input(node, ranks)
        for name in node.input if node.op_type == "Concat" else node.input[:1]:
            if rank and name not in ranks and name in infos and infos[name].elem_type:
                ranks[name] = rank
                infos[name].shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in range(rank))


def _rank_of_input(node: onnx.NodeProto, ranks: dict[str, int]) -> int | None:
    lists = {attribute.name: attribute.ints for attribute in node.attribute}
    match node.op_type:
        case "Conv" | "ConvTranspose":
            return ranks.get(node.input[1])
        case "MaxPool" | "AveragePool":
            return len(lists["kernel_shape"]) + 2
        case "Transpose" if "perm" in lists:
            return len(lists["perm"])
        case "Gemm":
            return 2
    return ranks.get(node.output[0]) if node.op_type in _KEEP_RANK else None

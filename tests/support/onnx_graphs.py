"""Builds small ONNX models, and runs them on ONNX Runtime's CPU provider."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper


class GraphBuilder:
    """Tensors are names. Any other input of a node becomes an initializer (float64 as float32); None leaves it out.

    g = GraphBuilder()
    y = g.op("Relu", g.conv(g.input([1, 3, 8, 8]), 3, 16))
    model, feeds = g.model(y), g.feeds()
    """

    def __init__(self, opset=17, seed=0):
        self.opset = opset
        self.rng = np.random.default_rng(seed)
        self.nodes, self.initializers, self.inputs = [], [], []
        self._ranges = {}

    def input(self, shape, low=-1.0, high=1.0, dtype=np.float32, declared=None):
        """`shape` is what `feeds` draws; `declared` is what the model says, such as ["batch", 3, None, None]."""
        name = f"x{len(self.inputs)}"
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape if declared is None else declared))
        self._ranges[name] = low, high, shape, dtype
        return name

    def constant(self, value):
        array = np.asarray(value)
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array.astype("f") if array.dtype == "d" else array, name))
        return name

    def op(self, op_type, *inputs, outputs=1, name=None, **attributes):
        name = name or f"{op_type}_{len(self.nodes)}"
        sources = ["" if item is None else item if isinstance(item, str) else self.constant(item) for item in inputs]
        results = [f"{name}:{position}" for position in range(outputs)]
        self.nodes.append(helper.make_node(op_type, sources, results, name, **attributes))
        return results if outputs > 1 else results[0]

    def weights(self, *shape):
        """Random weights that keep a signal's size."""
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, channels_in, channels_out, kernel=3, **attributes):
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [kernel // 2] * 4)
        weights = self.weights(channels_out, channels_in // attributes.get("group", 1), kernel, kernel)
        return self.op("Conv", x, weights, self.rng.normal(size=channels_out) / 10, **attributes)

    def model(self, *outputs):
        graph = helper.make_graph(self.nodes, "test", self.inputs, [], self.initializers)
        standard = [helper.make_opsetid("", self.opset)]
        others = [helper.make_opsetid(domain, 1) for domain in sorted({node.domain for node in self.nodes} - {""})]
        version = max(helper.find_min_ir_version_for(standard), 7)
        model = helper.make_model(graph, opset_imports=standard + others, ir_version=version)
        inferred = {info.name: info for info in onnx.shape_inference.infer_shapes(model).graph.value_info}
        model.graph.output.extend(inferred.get(name, onnx.ValueInfoProto(name=name)) for name in outputs)
        return model

    def feeds(self, **shapes):
        """One random frame. A keyword gives that input another shape."""
        return {
            name: np.asarray(self.rng.uniform(low, high, shapes.get(name, shape))).astype(dtype)
            for name, (low, high, shape, dtype) in self._ranges.items()
        }

    def frames(self, count=4):
        return [self.feeds() for _ in range(count)]


def session_options(level=ort.GraphOptimizationLevel.ORT_DISABLE_ALL):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads, options.log_severity_level = level, 1, 4
    return options


def run_on_cpu(model, feeds):
    """What the model means: ONNX Runtime's float results, without its optimisations."""
    session = ort.InferenceSession(model.SerializeToString(), session_options(), providers=["CPUExecutionProvider"])
    return session.run(None, feeds)

"""Seeded whole models that mix what users mix: QDQ with excluded layers, integer side paths, masks, states, open sizes
and several subgraphs. Each comes with options, calibration frames, and frames that calibration does not see.
"""

import numpy as np
from onnx import TensorProto
from support.random_graphs import RandomGraph
from support.sessions import Level

OPTIONS = [
    {"tensor_bits": 16},
    {"target_db": 40},
    {"target_db": 70},
    {"accuracy_level": 0},
    {"advanced_options:quantization_scale_type": 0},
    {"advanced_options:mixed_precision_factor": 1},
]
UNSEEN_FRAMES = 6


class RandomModel(RandomGraph):
    def __init__(self, seed):
        traits = np.random.default_rng([seed, 1])
        self.idle, self.labels, self.on_cpu = {}, [], []  # `idle` has the inputs that calibration sees at rest
        self.dynamic = traits.choice([0, 0, 1, 2])
        super().__init__(seed, traits.integers(3, 9), self.dynamic, rounding=traits.random() < 0.3)
        self.model = self.g.model(*(info.name for info in self.model.graph.output), *self.labels)
        self.level = self.pick(Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_BASIC, Level.ORT_ENABLE_ALL)
        self.options = {"deny_list:layer_name": ",".join(self.on_cpu)} | self.pick(*OPTIONS, *[{}] * len(OPTIONS))
        frames = self.g.frames(self.pick(2, 4, 4, 8))
        self.frames = [
            frame | {name: np.full_like(frame[name], v) for name, v in self.idle.items()} for frame in frames
        ]
        self.unseen = self.g.frames(UNSEEN_FRAMES)

    def larger_frames(self):
        """The model may not take them, since some of its constants have the calibrated sizes."""
        repeats = (self.pick(1, 3), 1, *[self.pick(1, 2, 4) if self.dynamic == 2 else 1] * 2)
        shape = tuple(np.multiply(self.unseen[0]["x0"].shape, repeats))
        return [self.g.feeds(x0=shape) for _ in range(UNSEEN_FRAMES * (self.dynamic > 0))]

    def grow_quantized_conv(self, x, n, c, h, w):
        if not self.rounding:
            return None
        codes, scales = (
            self.g.rng.integers(-127, 128, (4, c, 1, 1), np.int8),
            self.g.rng.uniform(0.5, 1, 4) / 70 / c**0.5,
        )
        weights = self.g.op("DequantizeLinear", codes, scales, np.zeros(4, np.int8), axis=0)
        return self.g.op("Conv", x, weights), [n, 4, h, w]

    def grow_narrow_clamp(self, x, *shape):
        """As a quantizer writes in the place of a Relu or a Clip."""
        form = self.pick(0.001, 0.004), np.uint8(0)
        return self.rounding and (self.g.op("DequantizeLinear", self.g.op("QuantizeLinear", x, *form), *form), [*shape])

    def grow_state(self, x, n, c, h, w):
        state = self.g.input([1, c, h, w], *self.pick((-1, 1), (-8, 8), (0, 0.1)))
        self.idle |= {state: 0} if self.pick(True, True, False) else {}
        if self.pick(True, False) and n == 1:
            return self.g.conv(self.g.op("Concat", x, state, axis=1), 2 * c, 4, 1), [n, 4, h, w]
        return self.g.op("Add", x, self.pick(state, None) or self.g.conv(state, c, c, 1)), [n, c, h, w]

    def grow_mask(self, x, n, c, h, w):
        keep = self.g.op("Less", mask := self.g.input([1, 1, h, w], 0, 1), 0.7)
        self.idle |= {mask: 0} if self.pick(True, False, False) else {}
        keep = self.g.op("Or", keep, np.arange(w) == 0)
        fill = self.pick(-1e4, -1e9, -np.inf)
        masked = self.pick(None, 1) and self.g.op("Add", x, self.g.op("Where", keep, 0.0, fill))
        masked = masked or self.g.op("Where", keep, x, fill)
        if self.pick(True, False):
            return self.g.op("Softmax", masked, axis=3), [n, c, h, w]
        return self.g.op("ReduceMax", masked, [3]), [n, c, h, 1]

    def grow_border(self, x, *shape):
        fill, op = self.pick((-1e4, "MaxPool"), (-np.inf, "MaxPool"))
        return self.g.op(op, self.g.op("Pad", x, [0, 0, 1, 1] * 2, fill), kernel_shape=[3, 3]), [*shape]

    def grow_holes(self, x, n, c, h, w):
        depth = self.g.op("Sqrt", self.g.input([1, 1, h, w], -1, 9))
        return self.g.op("Add", x, self.g.op("Where", self.g.op("IsNaN", depth), 0.0, depth)), [n, c, h, w]

    def grow_embedding(self, x, n, c, h, w):
        ids = self.g.op("Add", self.g.input([1, h, w], 0, 9, np.int64), np.int64(1))
        if self.pick(True, False):
            ids = self.g.op("Cast", self.g.op("Mul", self.g.op("Cast", ids, to=TensorProto.FLOAT), 1.0), to=7)
        rows = self.g.op("Gather", self.g.rng.normal(size=(10, c)), ids)
        return self.g.op("Add", x, self.g.op("Transpose", rows, perm=[0, 3, 1, 2])), [n, c, h, w]

    def grow_counts(self, x, n, c, h, w):
        """As a Swin or a partial convolution counts its neighbours."""
        present = self.g.op("Cast", self.g.input([1, 1, h, w], 0, 2, np.int32), to=TensorProto.FLOAT)
        counts = self.g.op("Conv", present, np.ones((1, 1, 3, 3)), pads=[1] * 4)
        return self.g.op("Where", self.g.op("Equal", counts, self.pick(3.0, 4.0)), 0.0, x), [n, c, h, w]

    def grow_pixels(self, x, n, c, h, w):
        pixels = self.g.op("Cast", self.g.input([1, 3, h, w], 0, 256, np.uint8), to=TensorProto.FLOAT)
        return self.g.op("Add", x, self.g.conv(self.g.op("Div", pixels, 255.0), 3, c)), [n, c, h, w]

    def grow_grid(self, x, n, c, h, w):
        width = self.g.op("Cast", self.g.op("Gather", self.g.op("Shape", x), 3), to=TensorProto.FLOAT)
        return self.g.op("Add", x, self.g.op("Range", 0.0, width, 1.0)), [n, c, h, w]

    def grow_sum(self, x, n, c, h, w):
        return self.g.op("ReduceSum", self.g.op("Abs", x), [2, 3]), [n, c, 1, 1]

    def grow_logarithm(self, x, *shape):
        return self.g.op("Log", self.g.op("Add", self.g.op("Mul", x, x), self.pick(1e-2, 1e-6))), [*shape]

    def grow_rescaling(self, x, n, c, h, w):
        return self.g.op("Mul", x, 10 ** self.g.rng.uniform(-3, 3, self.pick([], [c, 1, 1]))), [n, c, h, w]

    def grow_normalisation(self, x, n, c, h, w):
        return h * w > 8 and (self.g.op("InstanceNormalization", x, np.ones(c), np.zeros(c)), [n, c, h, w])

    def grow_cpu_node(self, x, *shape):
        if self.pick(True, False):
            doubled = self.g.op("Mul", wide := self.g.op("Cast", x, to=TensorProto.DOUBLE), wide)
            return self.g.op("Cast", doubled, to=TensorProto.FLOAT), [*shape]
        self.on_cpu.append(name := f"denied_{len(self.g.nodes)}")
        return self.g.op(self.pick("Softsign", "Exp", "Sin"), self.g.op("Clip", x, -4.0, 4.0), name=name), [*shape]

    def grow_labels(self, x, n, c, h, w):
        scores = self.g.conv(x, c, 3, 1)
        self.labels.append(
            (self.pick(1, None) and self.g.op("ArgMax", scores, axis=1)) or self.g.op("Less", scores, 0.0)
        )
        return scores, [n, 3, h, w]

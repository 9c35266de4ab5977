"""Seeded random networks of supported operators, with branches, shared tensors and many changes of layout."""

import numpy as np
from support.onnx_graphs import GraphBuilder

ACTIVATIONS = ["Relu", "Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "LeakyRelu", "Elu", "Softplus", "Abs", "Neg"]


class RandomGraph:
    """Every tensor has rank 4. Each method named grow_* adds a few nodes and returns their result and its shape.

    `dynamic` 1 leaves the batch undeclared, and 2 the height and the width as well.
    """

    def __init__(self, seed, size=12, dynamic=0, rounding=False):
        self.g = g = GraphBuilder(opset=18, seed=seed)
        self.rounding = rounding
        shape = [self.pick(1, 2), self.pick(1, 3, 4, 8), self.pick(4, 6, 7), self.pick(4, 5, 8)]
        x = g.input(shape, declared=[shape, [None, *shape[1:]], [None, shape[1], None, None]][dynamic])
        self.shapes, self.read = {x: shape}, set()
        self.add(*self.grow_conv(self.take(x), *shape))
        growers = [getattr(self, name) for name in dir(self) if name.startswith("grow_")]
        growers += [self.grow_conv, self.grow_activation, self.grow_affine, self.grow_binary] * 2
        while len(self.shapes) < size:
            source = self.pick(*list(self.shapes)[-self.pick(1, 1, 1, 4) :])
            if grown := self.pick(*growers)(source, *self.shapes[source]):
                self.take(source)
                self.add(*grown)
        outputs = [name for name in list(self.shapes)[1:] if name not in self.read or g.rng.random() < 0.08]
        self.model = g.model(*outputs)

    def pick(self, *choices):
        return choices[self.g.rng.integers(len(choices))]

    def take(self, name):
        self.read.add(name)
        return name

    def add(self, name, shape):
        if self.rounding and self.pick(True, True, False):
            form = self.pick(0.06137, 0.03301, 0.02319), self.pick(np.uint8(128), np.uint8(90), np.int8(0))
            name = self.g.op("DequantizeLinear", self.g.op("QuantizeLinear", name, *form), *form)
        self.shapes[name] = shape

    def grow_conv(self, x, n, c, h, w):
        group, kernel, stride = self.pick(1, 1, c), self.pick(1, 1, 3), self.pick(1, 1, 1, 2)
        channels = c if group > 1 else self.pick(2, 4, 8, c)
        y = self.g.conv(x, c, channels, kernel, group=group, strides=[stride] * 2)
        return y, [n, channels, (h - 1) // stride + 1, (w - 1) // stride + 1]

    def grow_transposed_conv(self, x, n, c, h, w):
        pad = self.pick(0, 1)
        weights = self.g.weights(c, 4, 2 + 2 * pad, 2 + 2 * pad)
        return h * w < 70 and (
            self.g.op("ConvTranspose", x, weights, strides=[2, 2], pads=[pad] * 4),
            [n, 4, 2 * h, 2 * w],
        )

    def grow_linear(self, x, n, c, h, w):
        if self.pick(True, False):
            return self.g.op("MatMul", x, self.g.weights(4, w).T), [n, c, h, 4]
        return self.g.op("MatMul", self.g.weights(4, h), x), [n, c, 4, w]

    def grow_activation(self, x, *shape):
        y = self.g.op(self.pick(*ACTIVATIONS), x) if self.pick(*range(5)) else self.g.op("Clip", x, 0.0, 6.0)
        return self.pick(y, y, None) or self.g.op("Mul", x, y), list(shape)

    def grow_affine(self, x, n, c, h, w):
        shape = self.pick([], [], [1, 1], [c, 1, 1], [c, 1, 1], [w], [h, w], [c, h, w])
        numbers = self.g.rng.uniform(0.5, 1.5, shape) * self.pick(1, 1, -1)
        op = self.pick("Add", "Sub", "Mul", "Div", "PRelu")
        operands = (numbers, x) if op in ("Add", "Sub", "Mul") and self.pick(True, False) else (x, numbers)
        return self.g.op(op, *operands), [n, c, h, w]

    def grow_batch_norm(self, x, *shape):
        return self.g.op("BatchNormalization", x, *self.g.rng.uniform(0.5, 1, (4, shape[1]))), list(shape)

    def grow_binary(self, x, *shape):
        def fits(other):
            return all(size in (1, ours) for size, ours in zip(other, shape, strict=True))

        other = self.take(self.pick(*(name for name, its_shape in self.shapes.items() if fits(its_shape))))
        op = self.pick("Add", "Add", "Mul", "Max") if other == x else self.pick("Add", "Add", "Sub", "Mul", "Max")
        return self.g.op(op, *self.pick((x, other), (other, x))), list(shape)

    def grow_concat(self, x, *shape):
        axis = self.pick(1, 1, 2, 3)
        rest = np.delete(shape, axis).tolist()
        other = self.take(self.pick(*(n for n, s in self.shapes.items() if np.delete(s, axis).tolist() == rest)))
        rest.insert(axis, shape[axis] + self.shapes[other][axis])
        return self.g.op("Concat", x, other, axis=axis), rest

    def grow_transpose(self, x, *shape):
        order = [0, *(1 + self.g.rng.permutation(3)).tolist()]
        return self.g.op("Transpose", x, perm=order), [shape[axis] for axis in order]

    def grow_reshape(self, x, n, c, h, w):
        sizes = self.pick([c, h * w, 1], [c * h, 1, w], [c, w, h], [h, c, w], [1, c * h, w])
        x = self.pick(x, None) or self.g.op("Flatten", x)
        return self.g.op("Reshape", x, [self.pick(0, -1), *sizes]), [n, *sizes]

    def grow_slice(self, x, *shape):
        axis, start, step = self.pick(1, 2, 3), self.pick(0, 1), self.pick(1, 1, 2)
        result = [len(range(start, size, step)) if i == axis else size for i, size in enumerate(shape)]
        return all(result) and (self.g.op("Slice", x, [start], [2**62], [axis], [step]), result)

    def grow_shuffle(self, x, *shape):
        return self.g.op("Gather", x, self.g.rng.permutation(shape[1]), axis=1), list(shape)

    def grow_pad(self, x, n, c, h, w):
        return self.g.op("Pad", x, [0, 0, 1, 0, 0, 0, 1, 2], mode=self.pick("constant", "edge")), [n, c, h + 2, w + 2]

    def grow_blocks(self, x, n, c, h, w):
        if c % 4 == 0:
            return self.g.op("DepthToSpace", x, blocksize=2, mode=self.pick("DCR", "CRD")), [n, c // 4, 2 * h, 2 * w]
        return h % 2 == w % 2 == 0 and (self.g.op("SpaceToDepth", x, blocksize=2), [n, 4 * c, h // 2, w // 2])

    def grow_pool(self, x, n, c, h, w):
        if self.pick(True, False, False):
            return self.g.op("GlobalAveragePool", x), [n, c, 1, 1]
        return self.g.op(self.pick("MaxPool", "AveragePool"), x, kernel_shape=[3, 3], pads=[1] * 4), [n, c, h, w]

    def grow_resize(self, x, n, c, h, w):
        mode = self.pick("nearest", "linear")
        return h * w < 70 and (self.g.op("Resize", x, None, [1.0, 1.0, 2.0, 2.0], mode=mode), [n, c, 2 * h, 2 * w])

    def grow_softmax(self, x, *shape):
        return self.g.op("Softmax", x, axis=self.pick(1, 2, 3)), list(shape)

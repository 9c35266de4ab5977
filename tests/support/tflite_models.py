"""Small TFLite networks, which between them use every operator that the importer knows.

Most start with a convolution, so that the operator under test meets a channels-first tensor of [1, 7, 10, 4].
"""

import numpy as np
from flatbuffers import flexbuffers
from support.tflite_files import TfliteNet

VALID = 1


def features(n):
    return n.conv(n.input(), 4, 4, 1)


def after_conv(kind, *operands, **fields):
    return lambda n: n.op(kind, features(n), *operands, **fields)


def typed(dtype, kind, *operands, **fields):
    return lambda n: n.op(kind, features(n), *operands, out=n.tensor(dtype), **fields)


def positive(kind, *operands):
    return lambda n: n.op(kind, n.op("EXP", features(n)), *operands)


def pair(kind, options=None, **fields):
    return lambda n: n.op(kind, features(n), n.input(), options=options, **fields)


def compared(kind):
    def build(n):
        x, y = (n.op("ROUND", n.input()) for _ in range(2))
        n.op("SELECT_V2", n.op(kind, x, y, out=n.tensor(bool)), features(n), 0.5)

    return build


def logic(n):
    a, b = (n.op("LESS", n.input(), 0.5, out=n.tensor(bool)) for _ in range(2))
    both, either = (n.op(kind, a, b, out=n.tensor(bool)) for kind in ("LOGICAL_AND", "LOGICAL_OR"))
    n.outputs = [
        n.op(kind, x, [3], options="Reducer", out=n.tensor(bool))
        for kind, x in (("REDUCE_ANY", both), ("REDUCE_ALL", either))
    ]
    n.outputs.append(n.op("LOGICAL_NOT", a, out=n.tensor(bool)))


def softmax_result(n):
    return (
        n.real(scale=1 / 32768)
        if n.codes == np.int16
        else n.real(span=1.0, zero=np.iinfo(n.codes).min)
        if n.codes
        else n.real()
    )


def depthwise(n, x, channels, multiplier=1, **fields):
    weights = n.weights(x, 1, 3, 3, channels * multiplier, axis=3)
    fields = {"StrideH": 1, "StrideW": 1, "DepthMultiplier": multiplier} | fields
    return n.op("DEPTHWISE_CONV_2D", x, *weights, options="DepthwiseConv2D", **fields)


def pool(kind, size, stride, **fields):
    window = {"FilterHeight": size, "FilterWidth": size + 1, "StrideH": stride, "StrideW": stride}
    return after_conv(kind, options="Pool2D", **window, **fields)


def dense(n, x, depth, outputs, **fields):
    return n.op("FULLY_CONNECTED", x, *n.weights(x, outputs, depth), options="FullyConnected", **fields)


def classifier(n):
    x = n.conv(n.input(1, 16, 20, 3), 3, 8, stride=2, FusedActivationFunction=3)
    y = n.conv(depthwise(n, x, 8, FusedActivationFunction=1), 8, 8, 1)
    x = n.op("MEAN", n.op("ADD", x, y, options="Add", PotScaleInt16=False), [1, 2], options="Reducer")
    n.op("SOFTMAX", dense(n, x, 8, 5), options="Softmax", Beta=1.0, out=softmax_result(n))


def segmenter(n):
    x = n.conv(n.input(1, 9, 9, 3), 3, 4, stride=2)
    x = n.op(
        "CONCATENATION", x, depthwise(n, x, 4, DilationHFactor=2, DilationWFactor=2), options="Concatenation", Axis=-1
    )
    n.op("RESIZE_BILINEAR", n.conv(x, 8, 3, 1), [9, 9], options="ResizeBilinear", AlignCorners=True)


def transposed(size, kernel, **fields):
    def build(n):
        x = features(n)
        weights, bias = n.weights(x, 3, kernel, kernel, 4)
        n.op("TRANSPOSE_CONV", [1, *size, 3], weights, x, bias, options="TransposeConv", StrideH=2, StrideW=2, **fields)

    return build


def atrous(n):
    x = n.op("SPACE_TO_BATCH_ND", features(n), [2, 3], [[2, 3], [3, 5]])
    n.op("BATCH_TO_SPACE_ND", depthwise(n, x, 4, Padding=VALID), [2, 3], [[0, 1], [0, 2]])


def batch_and_space(n):
    x = n.op("SPACE_TO_BATCH_ND", features(n), [3, 2], [[2, 0], [1, 1]])
    n.op("BATCH_TO_SPACE_ND", depthwise(n, x, 4), [3, 2], [[1, 1], [0, 2]])


def computed_shapes(n):
    def whole(kind, *inputs, **fields):
        return n.op(kind, *inputs, out=n.tensor("i"), **fields)

    x = features(n)
    sizes = whole("SHAPE", x, options="Shape", OutType=2)
    height = whole("STRIDED_SLICE", sizes, [1], [2], [1], options="StridedSlice", ShrinkAxisMask=1)
    size = whole(
        "PACK", whole("MUL", height, 2), whole("FLOOR_DIV", whole("RANK", x), 1), options="Pack", ValuesCount=2
    )
    y = n.op("RESIZE_BILINEAR", x, size, options="ResizeBilinear", HalfPixelCenters=True)
    n.op("RESHAPE", y, whole("CONCATENATION", whole("SLICE", size, [0], [1]), [-1], options="Concatenation"))


def made_constants(n):
    x = features(n)
    shape = n.op("BROADCAST_ARGS", [10, 1], [4], out=n.tensor("i"))
    ramp = n.op("CAST", n.op("RANGE", 1, 9, 2, out=n.tensor("i")))
    y = n.op("ADD_N", n.op("BROADCAST_TO", ramp, shape), n.op("FILL", shape, 0.5))
    n.op("ADD", n.op("ADD", x, n.op("ZEROS_LIKE", x)), y)


def half_weights(n):
    x = n.input()
    weights = [n.op("DEQUANTIZE", w.data.astype(np.float16), out=n.real(w.shape)) for w in n.weights(x, 5, 3, 3, 4)]
    n.op("CONV_2D", x, *weights, options="Conv2D", StrideH=1, StrideW=1)


def packed_weights(kind):
    def build(n):
        codes, scales = n.rng.integers(-7, 8, (6, 1, 1, 4)).astype(np.int8), n.rng.uniform(0.05, 0.1, 6)
        weights = n.constant(codes, scale=scales, kind=kind)
        if kind == "INT4":
            weights.data = codes.ravel()[::2] & 15 | codes.ravel()[1::2] << 4
        n.op("CONV_2D", n.input(), weights, np.zeros(6, "f"), options="Conv2D", StrideH=1, StrideW=1)

    return build


def sparse_weights(n):
    """Three blocks of 1x2 in a matrix of 3x4."""
    sparsity = (0, 1, 2, 3), (0, 1), [3, ([0, 2, 2, 3], [0, 1, 1]), 1, 2]
    weights = n.tensor("f", (3, 4), data=np.arange(1, 7, dtype="f"), sparsity=sparsity)
    n.op("FULLY_CONNECTED", features(n), n.op("DENSIFY", weights, out=n.real((3, 4))), None, options="FullyConnected")


def float_ends(n):
    n.inputs.append(n.tensor("f", (1, 7, 10, 4)))
    n.op("DEQUANTIZE", n.conv(n.op("QUANTIZE", n.inputs[0]), 4, 4), out=n.tensor("f"))


def attention(n):
    x = n.op("RESHAPE", features(n), [7, 10, 4])
    scores = n.op("BATCH_MATMUL", x, dense(n, x, 4, 4, KeepNumDims=True), options="BatchMatMul", AdjY=True)
    n.op("BATCH_MATMUL", scores, x, options="BatchMatMul", AdjX=True)


def channels_first_input(n):
    x = n.conv(n.op("TRANSPOSE", n.input(1, 3, 6, 8), [0, 2, 3, 1]), 3, 4)
    n.op("TRANSPOSE", x, [0, 3, 1, 2])


def mediapipe(n):
    """Its kernels take the shapes of results from the file."""
    x, window = (
        n.conv(n.input(1, 8, 12, 4), 4, 4, out=n.real((1, 8, 12, 4))),
        np.int32([2, 2, 2, 2, 2, 0, 0, 0, 0, 0]).tobytes(),
    )
    x, places = n.op("MaxPoolingWithArgmax2D", x, custom=window, out=[n.real((1, 4, 6, 4)) for _ in range(2)])
    x = n.op("MaxUnpooling2D", n.conv(x, 4, 4, out=n.real(x.shape)), places, custom=window, out=n.real((1, 8, 12, 4)))
    n.op(
        "Convolution2DTransposeBias",
        x,
        *n.weights(x, 2, 2, 2, 4),
        custom=np.int32([1, 2, 2]).tobytes(),
        out=n.real((1, 16, 24, 2)),
    )


def detector(**changes):
    def build(n):
        x = features(n)
        boxes = n.op("RESHAPE", n.conv(x, 4, 4), [1, 70, 4])
        scores = n.op("LOGISTIC", n.op("RESHAPE", n.conv(x, 4, 4), [1, 70, 4]), out=softmax_result(n))
        anchors = np.hstack([n.rng.uniform(0, 1, (70, 2)), n.rng.uniform(0.3, 0.6, (70, 2))])
        settings = {"max_detections": 40, "max_classes_per_detection": 1, "num_classes": 3, "nms_iou_threshold": 0.3}
        settings |= {"nms_score_threshold": 0.5, "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
        options, results = bytes(flexbuffers.Dumps(settings | changes)), [n.tensor("f") for _ in range(4)]
        n.op("TFLite_Detection_PostProcess", boxes, scores, anchors, custom=options, out=results)

    return build


def suppression(version):
    def build(n):
        boxes = n.op("ADD", n.input(20, 4), [0.0, 0.0, 4.0, 4.0])
        results = [n.tensor("i"), *[n.real()] * (version == 5), n.tensor("i")]
        n.op(f"NON_MAX_SUPPRESSION_V{version}", boxes, n.input(20), 12, 0.3, 0.0, *[0.0] * (version == 5), out=results)

    return build


def strided(begin, end, steps, **masks):
    return after_conv("STRIDED_SLICE", begin, end, steps, options="StridedSlice", **masks)


def one_hot(n):
    classes = n.op("ARG_MIN", features(n), 3, options="ArgMin", OutputType=2, out=n.tensor("i"))
    n.op("ONE_HOT", classes, 3, 2.0, -1.0, options="OneHot", Axis=1)


MARGINS = [[0, 0], [1, 2], [3, 0], [0, 0]]
PER_CHANNEL = [0.5, -1.0, 0.25, 1.5]
RESIZES = {"ResizeBilinear": "RESIZE_BILINEAR", "ResizeNearestNeighbor": "RESIZE_NEAREST_NEIGHBOR"}

# These also exist with integers.
QUANTIZABLE = {
    "classifier": classifier,
    "segmenter": segmenter,
    "long_stride": lambda n: n.conv(n.input(), 4, 5, 2, 4, FusedActivationFunction=2),
    "valid_dilated": lambda n: n.conv(n.input(), 4, 5, Padding=VALID, DilationHFactor=2, StrideW=3),
    "multiplier": lambda n: depthwise(n, n.input(), 4, 2, StrideH=2, StrideW=2),
    "flatten": lambda n: dense(n, features(n), 280, 6, FusedActivationFunction=1),
    "transposed": transposed((14, 20), 3),
    "max_pool": pool("MAX_POOL_2D", 2, 2),
    "average_pool": pool("AVERAGE_POOL_2D", 3, 2),
    "padded_conv": lambda n: n.conv(n.op("PAD", features(n), MARGINS), 4, 5, stride=2, Padding=VALID),
    "pad": after_conv("PAD", MARGINS),
    "gate": lambda n: n.op("MUL", (x := features(n)), n.op("MEAN", x, [1, 2], options="Reducer", KeepDims=True)),
    "offset": after_conv("SUB", PER_CHANNEL, options="Sub", PotScaleInt16=False),
    "arg_max": typed(np.int64, "ARG_MAX", -1, options="ArgMax", OutputType=4),
    "atrous": atrous,
    "float_ends": float_ends,
}
FLOAT = {
    **{name: build for name, build in QUANTIZABLE.items() if name != "float_ends"},
    **{
        build.__name__: build
        for build in (batch_and_space, computed_shapes, made_constants, half_weights, sparse_weights)
    },
    **{build.__name__: build for build in (attention, channels_first_input, mediapipe)},
    **{
        kind: after_conv(kind) for kind in ("ABS", "COS", "ELU", "HARD_SWISH", "LOGISTIC", "LOG_SOFTMAX", "NEG", "RELU")
    },
    **{kind: after_conv(kind) for kind in ("RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "SIN", "SQUARE", "TANH")},
    **{kind: positive(kind) for kind in ("LOG", "RSQRT", "SQRT")},
    **{kind: pair(kind) for kind in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")},
    **{kind: compared(kind) for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")},
    **{kind: after_conv(kind, [-1, 1], options="Reducer") for kind in ("SUM", "REDUCE_MAX", "REDUCE_MIN")},
    **{kind: lambda n, kind=kind: n.op(kind, n.input()) for kind in ("CEIL", "FLOOR", "SIGN")},
    **{
        f"{kind}_{size[0]}_{flag}": after_conv(kind, size, options=options, **({flag: True} if flag else {}))
        for options, kind in RESIZES.items()
        for size in ([14, 30], [10, 4])
        for flag in ("", "AlignCorners", "HalfPixelCenters")
    },
    "product": after_conv("REDUCE_PROD", [3], options="Reducer", KeepDims=True),
    "power": positive("POW", 1.5),
    "divide": after_conv("DIV", PER_CHANNEL, options="Div", FusedActivationFunction=1),
    "lower_rank": lambda n: n.op("MUL", n.input(10, 4), features(n)),
    "prelu": after_conv("PRELU", [[PER_CHANNEL]]),
    "leaky": after_conv("LEAKY_RELU", options="LeakyRelu", Alpha=0.2),
    "gelu": after_conv("GELU", options="Gelu", Approximate=True),
    "softmax": after_conv("SOFTMAX", options="Softmax", Beta=0.5),
    "l2_norm": after_conv("L2_NORMALIZATION", options="L2Norm"),
    "lrn": after_conv(
        "LOCAL_RESPONSE_NORMALIZATION", options="LocalResponseNormalization", Radius=1, Bias=2.0, Alpha=0.3, Beta=0.6
    ),
    "l2_pool": pool("L2_POOL_2D", 2, 3, Padding=VALID),
    "cumulative": after_conv("CUMSUM", 2, options="Cumsum", Exclusive=True, Reverse=True),
    "fake_quant": after_conv("FAKE_QUANT", options="FakeQuant", Min=-1.0, Max=2.0, NumBits=6),
    "groups": lambda n: n.conv(n.input(), 2, 6),
    "volume": lambda n: n.op(
        "CONV_3D",
        n.input(1, 4, 5, 6, 2),
        n.rng.normal(size=(2, 3, 1, 2, 4)),
        options="Conv3D",
        StrideD=1,
        StrideH=2,
        StrideW=1,
    ),
    "transposed_odd": transposed((13, 19), 4, FusedActivationFunction=1),
    "transposed_valid": transposed((16, 21), 3, Padding=VALID),
    "dynamic_range": packed_weights("INT8"),
    "four_bits": packed_weights("INT4"),
    "depth_to_space": lambda n: n.op("DEPTH_TO_SPACE", n.conv(n.input(), 4, 8), options="DepthToSpace", BlockSize=2),
    "space_to_depth": lambda n: n.op("SPACE_TO_DEPTH", n.input(1, 4, 6, 3), options="SpaceToDepth", BlockSize=2),
    "old_reshape": after_conv("RESHAPE", options="Reshape", NewShape=(7, -1)),
    "squeeze": after_conv("SQUEEZE", options="Squeeze"),
    "expand": after_conv("EXPAND_DIMS", -2),
    "transpose": after_conv("TRANSPOSE", [2, 0, 3, 1]),
    "tile": after_conv("TILE", [1, 2, 1, 3]),
    "reverse": after_conv("REVERSE_V2", [2]),
    "pack": pair("PACK", "Pack", ValuesCount=2, Axis=-2),
    "unpack": after_conv("UNPACK", options="Unpack", Num=4, Axis=3, out=4),
    "split": lambda n: n.op("SPLIT", 2, features(n), options="Split", NumSplits=2, out=2),
    "split_sizes": after_conv("SPLIT_V", [1, -1, 2], 1, options="SplitV", NumSplits=3, out=3),
    "slice": after_conv("SLICE", [0, 1, 2, 1], [-1, 3, -1, 2]),
    "focus": strided([0, 1, 0, 0], [0, 0, 0, 0], [1, 2, 2, 1], BeginMask=13, EndMask=15),
    "backwards": strided([0, -1, 8, 0], [1, 0, 0, 3], [1, 1, -3, 1], EndMask=4, ShrinkAxisMask=2),
    "ellipsis": strided([0, 0, 1], [0, 0, 3], [1, 1, 1], EllipsisMask=1, NewAxisMask=2),
    "fill_pad": after_conv("PADV2", MARGINS, 1.5),
    "reflect": after_conv("MIRROR_PAD", MARGINS, options="MirrorPad"),
    "symmetric": after_conv("MIRROR_PAD", MARGINS, options="MirrorPad", Mode=1),
    "shuffle": after_conv("GATHER", [0, 2, 1, 3], options="Gather", Axis=3),
    "gather": after_conv("GATHER", [[0, 2], [6, 1]], options="Gather", Axis=1),
    "gather_batch": after_conv("GATHER", [[5, 2]], options="Gather", Axis=1, BatchDims=1),
    "gather_nd": after_conv("GATHER_ND", [[0, 2], [0, 6]]),
    "lookup": lambda n: n.op("EMBEDDING_LOOKUP", [3, 1], n.input(5, 4)),
    "top_k": lambda n: n.op("TOPK_V2", features(n), 2, out=[n.real(), n.tensor("i")]),
}
# The compiler leaves a part of these to the CPU provider.
PARTLY_OFFLOADED = {
    "logic": logic,
    "one_hot": one_hot,
    "remainder": after_conv("FLOOR_MOD", 0.7),
    "rows": lambda n: n.op("SELECT", np.array([True, False, True]), n.input(3, 3), n.input(3, 3)),
    "suppression_4": suppression(4),
    "suppression_5": suppression(5),
    "fast_detector": detector(),
    "fast_detector_full": detector(max_detections=3, num_classes=4),
    "fast_detector_two_classes": detector(max_classes_per_detection=2),
    "fast_detector_empty": detector(nms_score_threshold=1.5),
    "regular_detector": detector(use_regular_nms=True, detections_per_class=5),
    "regular_detector_full": detector(use_regular_nms=True, max_detections=6),
    "regular_detector_empty": detector(use_regular_nms=True, nms_score_threshold=1.5),
}

CASES = {name: (build, None) for name, build in (FLOAT | PARTLY_OFFLOADED).items()}
CASES |= {
    f"{name}_{codes}": (build, codes) for name, build in QUANTIZABLE.items() for codes in ("int8", "uint8", "int16")
}
CASES |= {f"{name}_uint8": (PARTLY_OFFLOADED[name], "uint8") for name in ("fast_detector", "regular_detector")}
del CASES["arg_max_int16"]  # which TFLite lacks


def network(name):
    build, codes = CASES[name]
    build(net := TfliteNet(codes))
    return net

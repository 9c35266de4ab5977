"""Small Caffe networks with random weights, which between them use every layer that the importer knows."""

from dataclasses import dataclass, field

import numpy as np

from tidl_ep._importers.caffe.weights import net_class


@dataclass
class CaffeNet:
    shape: tuple = (1, 4, 11, 14)
    text: str = ""
    blobs: dict = field(default_factory=dict)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def layer(self, kind, bottoms, parameters="", *blobs, tops=None):
        """A blob is an array, or the shape of a random one. Returns the first top."""
        name = f"{kind.lower()}{self.text.count(chr(10))}"
        bottoms, tops = [bottoms] if isinstance(bottoms, str) else bottoms, tops or [name]
        links = [f'bottom: "{bottom}"' for bottom in bottoms] + [f'top: "{top}"' for top in tops]
        self.text += f'layer {{ name: "{name}" type: "{kind}" {" ".join(links)} {parameters} }}\n'
        self.blobs[name] = [self.rng.normal(0, 0.3, blob) if isinstance(blob, tuple) else blob for blob in blobs]
        return tops[0]

    def conv(self, x, channels_in, channels_out, extra="pad: 1"):
        parameters = f"convolution_param {{ num_output: {channels_out} kernel_size: 3 {extra} }}"
        return self.layer("Convolution", x, parameters, (channels_out, channels_in, 3, 3), (channels_out,))

    def save(self, folder):
        net = net_class()()
        for name, blobs in self.blobs.items():
            layer = net.layer.add(name=[name.encode()])
            for blob in blobs:
                layer.blobs.add(data=blob.ravel().tolist()).shape.add(dim=blob.shape)
        sizes = " ".join(f"dim: {size}" for size in self.shape)
        (folder / "net.prototxt").write_text(f'input: "data"\ninput_shape {{ {sizes} }}\n{self.text}')
        (folder / "net.caffemodel").write_bytes(net.SerializeToString())
        return folder / "net.prototxt", folder / "net.caffemodel"


def classifier(net):
    channels = net.shape[1]
    x = net.conv("data", channels, 8)
    statistics = (8,), net.rng.uniform(1, 3, 8), np.array([2.0])
    net.layer("BatchNorm", x, "", *statistics, tops=[x])
    net.layer("Scale", x, "scale_param { bias_term: true }", (8,), (8,), tops=[x])
    net.layer("ReLU", x, tops=[x])
    x = net.layer("Pooling", x, "pooling_param { pool: MAX kernel_size: 3 stride: 2 }")
    x = net.layer("Eltwise", [x, net.conv(x, 4, 8, "pad: 1 group: 2")])
    x = net.layer("Pooling", x, "pooling_param { pool: AVE global_pooling: true }")
    x = net.layer("Dropout", x, "dropout_param { dropout_ratio: 0.3 }")
    x = net.layer("InnerProduct", x, "inner_product_param { num_output: 6 }", (6, 8), (6,))
    net.layer("Softmax", x, tops=["prob"])


def segmenter(net):
    x = net.conv(net.conv("data", 4, 6, "pad: 2 stride: 2"), 6, 6, "pad: 2 dilation: 2")
    parameters = "convolution_param { num_output: 6 group: 6 kernel_size: 4 stride: 2 pad: 1 bias_term: false }"
    x = net.layer("Deconvolution", x, parameters, (6, 1, 4, 4))
    x = net.layer("Crop", [x, "data"], "crop_param { axis: 2 offset: 1 offset: 2 }")
    net.layer("Softmax", net.layer("Concat", [x, "data"]))


def branches(net):
    net.layer("Slice", "data", "slice_param { slice_point: 1 }", tops=["a", "b"])
    net.layer("Slice", "data", "slice_param { axis: 3 }", tops=["left", "right"])
    net.layer("Split", "b", tops=["b1", "b2"])
    total = net.layer("Eltwise", ["left", "right"], "eltwise_param { coeff: 2 coeff: -1 }")
    largest = net.layer("Eltwise", [total, "left", "right"], "eltwise_param { operation: MAX }")
    product = net.layer("Eltwise", ["b1", "b2"], "eltwise_param { operation: PROD }")
    net.layer("Concat", [net.layer("Flatten", x) for x in (largest, product, "a")])


def excitation(net):
    pooled = net.layer("Pooling", "data", "pooling_param { pool: MAX global_pooling: true }")
    gate = net.layer("InnerProduct", pooled, "inner_product_param { num_output: 4 }", (4, 4), (4,))
    net.layer("Scale", ["data", gate], "scale_param { axis: 0 }")


def _single(kind, parameters="", *blobs):
    return lambda net: net.layer(kind, "data", parameters, *blobs)


NETWORKS = {
    "classifier": classifier,
    "segmenter": segmenter,
    "branches": branches,
    "excitation": excitation,
    **{kind: _single(kind) for kind in ("Sigmoid", "TanH", "AbsVal", "BNLL", "ELU", "ReLU6", "Swish")},
    "leaky": _single("ReLU", "relu_param { negative_slope: 0.1 }"),
    "prelu": _single("PReLU", "", (4,)),
    "power": _single("Power", "power_param { power: 2 scale: 0.5 shift: 1 }"),
    "lrn": _single("LRN", "lrn_param { local_size: 3 alpha: 0.5 beta: 0.6 }"),
    "lrn_within": _single("LRN", "lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }"),
    "normalize": _single("Normalize", "norm_param { across_spatial: false channel_shared: false }", (4,)),
    "permute": _single("Permute", "permute_param { order: 0 order: 2 order: 3 order: 1 }"),
    "reshape": _single("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 7 } }"),
    "shuffle": _single("ShuffleChannel", "shuffle_channel_param { group: 2 }"),
    "interp": _single("Interp", "interp_param { height: 21 width: 20 }"),
    "dense_rows": _single("InnerProduct", "inner_product_param { num_output: 3 axis: 2 }", (3, 154), (3,)),
    "oblong": _single(
        "Convolution",
        "convolution_param { num_output: 2 kernel_h: 1 kernel_w: 5 pad_h: 0 pad_w: 2 stride_h: 2 stride_w: 1 }",
        (2, 4, 1, 5),
        (2,),
    ),
    **{
        f"{pool}_{kernel}_{stride}_{pad}": _single(
            "Pooling", f"pooling_param {{ pool: {pool} kernel_size: {kernel} stride: {stride} pad: {pad} }}"
        )
        for pool in ("MAX", "AVE")
        for kernel, stride, pad in ((2, 2, 0), (3, 2, 0), (3, 2, 1), (3, 1, 1), (2, 2, 1), (5, 3, 2))
    },
}

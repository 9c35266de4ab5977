"""Each product's integer weights and bias, from the compiler's own fitting wherever it has a layer for them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..calibrate.survey import Survey
from ..graph.ir import FLOAT, Layer, Quantization
from ..lower import lower
from ..progress import Progress
from ..quantize import Settings
from ..quantize.formats.schemes import Scheme, choose_scales
from ..quantize.precision import Plan
from ..quantize.weights import Fitter
from ..read.source import Group, Node
from .formats import Formats
from .placement import Placement
from .products import Product
from .profiles import Profile
from .study import Study, holders_in

LARGEST_BIAS = 2.0**30  # leaves half of a 32-bit sum to the products
SMALLEST_SCALE = 2.0**-100  # of a bias


class Fitted(NamedTuple):
    codes: np.ndarray  # int8, shaped as the node has its weights
    scales: np.ndarray  # one for each index of `axis`, or a scalar
    axis: int
    bias: np.ndarray | None  # int32, in steps of the input's scale times the weights'


def fit_products(
    study: Study, placement: Placement, formats: Formats, profile: Profile, progress: Progress
) -> dict[Node, Fitted]:
    fitted: dict[Node, Fitted] = {}
    for group, survey in study.parts:
        products = [product for node in group.nodes if node in placement.nodes and (product := Product.of(node))]
        fitted |= _fit(group, survey, products, formats, profile, progress) if products else {}
        for product in products:
            if product.node not in fitted:
                fitted[product.node] = _nearest(product, formats[product.node.input()], profile)
    return fitted


def _scheme(product: Product, profile: Profile) -> Scheme:
    """On x86-64 without VNNI, ONNX Runtime adds neighbouring products in 16 bits and saturates. A depth of 1 rules that
    out, unless an odd number of channels puts neighbours into different taps; then it takes 7 bits."""
    weights, scheme = product.weights, Scheme(8, power_of_two=profile.power_of_two)
    channels = weights.shape[product.input_axis]
    if product.node.op_type == "ConvTranspose" or (channels == 1 and product.filters == product.groups > 1):
        return scheme
    straddles = channels % 2 and math.prod(weights.shape[2:]) > 1
    return scheme._replace(bits=7) if straddles or weights.ndim > 4 else scheme._replace(depth=1)


def _fit(
    group: Group, earlier: Survey, products: list[Product], formats: Formats, profile: Profile, progress: Progress
) -> Iterator[tuple[Node, Fitted]]:
    # Lowered again, since the channel scales have been folded in. One frame gives the sizes, which is all it needs.
    frame = max(earlier.frames, key=lambda frame: sum(array.size for array in frame))
    survey = Survey(lower(group), frame)
    survey.add(frame, survey.read(frame))
    survey.frames, survey.excerpts, survey.scenes = earlier.frames, earlier.excerpts, earlier.scenes
    holders, producers = holders_in(group, survey), survey.graph.producers()
    layers: dict[Layer, Product] = {}
    for product in products:
        layer = producers[holders[product.node.output()].tensor]
        layer = layer if layer.has_weights else producers.get(layer.inputs[0], layer)  # one dimension takes a reshape
        if layer.has_weights and product.node.op_type != "ConvTranspose" and product.weights.ndim <= 4:
            layers[layer] = product

    inputs = {layer.inputs[0]: formats[product.node.input()] for layer, product in layers.items()}
    result = Fitter(survey, Settings(), progress).fit(
        Plan(inputs, {layer: _scheme(product, profile) for layer, product in layers.items()})
    )
    before, after = ([layer for layer in graph.layers if layer.has_weights] for graph in (survey.graph, result))
    for layer, twin in zip(before, after, strict=True):
        if found := layers.get(layer):
            shape, form = np.moveaxis(found.weights, found.input_axis, -1).shape, formats[found.node.input()]
            codes = np.moveaxis(twin.attributes["weights"].reshape(shape), -1, found.input_axis)
            yield (
                found.node,
                _finished(
                    found,
                    codes,
                    twin.attributes["scales"] / form.scales.astype(np.float64),
                    twin.attributes["bias"],
                    form,
                ),
            )


def _nearest(product: Product, form: Quantization, profile: Profile) -> Fitted:
    """The engine rearranges the weights of ConvTranspose and 3-D convolutions, with scales that ONNX cannot state."""
    is_transposed = product.node.op_type == "ConvTranspose"
    by_channel = not is_transposed or (profile.transposed_by_channel and product.groups == 1)
    filters = np.moveaxis(product.weights, product.filter_axis, 0)
    scales = choose_scales(
        filters.reshape(len(filters) if by_channel else 1, 1, 1, -1), _scheme(product, profile), may_clip=False
    )[0]
    codes = np.rint(filters / scales.reshape(-1, *[1] * (filters.ndim - 1)))
    return _finished(
        product, np.moveaxis(codes, 0, product.filter_axis), scales if by_channel else scales[0], product.bias, form
    )


def _finished(product: Product, codes: np.ndarray, scales: np.ndarray, bias: np.ndarray, form: Quantization) -> Fitted:
    """A filter of zeros or next to none gets a coarser scale, so that its bias fits 32 bits."""
    (step,), scales = form.scales.astype(np.float64), np.asarray(scales, np.float64)
    bias = bias.astype(np.float64) * product.takes_bias
    least = np.maximum(np.maximum(np.abs(bias) / LARGEST_BIAS, SMALLEST_SCALE) / step, SMALLEST_SCALE)
    growth = np.exp2(np.ceil(np.log2(np.maximum((least if scales.ndim else least.max()) / scales, 1))))
    scales = np.asarray(scales * growth, FLOAT)
    codes = np.rint(
        codes / np.reshape(growth, [-1 if axis == product.filter_axis else 1 for axis in range(codes.ndim)])
    )
    steps = np.rint(bias / (step * scales)).astype(np.int32) if product.takes_bias else None
    return Fitted(codes.astype(np.int8), scales, product.filter_axis, steps)

"""Rewrites of the float graph. Each pass edits the graph and keeps what it computes."""

from collections.abc import Callable

from ..graph.ir import Graph
from . import pictures
from .algebra import contract_multiply_adds
from .attention import delay_nan_guard, fuse_attention
from .conv_affine import fold_affine_after, fold_affine_before
from .conv_inputs import (
    convolve_before_upsampling,
    fold_channel_order,
    fold_flatten,
    fold_padding,
    fold_space_to_depth,
    fold_strided_slices,
)
from .copies import drop_copy, drop_repeat, keep_bytes_as_codes
from .dead_code import remove_dead_layers
from .editor import sweep
from .functions import fuse_activation, fuse_function, merge_chain, merge_functions, shorten_function
from .hoisting import hoist_function
from .matrix_views import fold_input_views, fold_output_view
from .rearrangements import (
    merge_reshapes,
    merge_transposes,
    reshape_before_product,
    round_input_while_transposing,
    transpose_before_pad,
)
from .resampling import fold_pool_padding, transpose_before_resize
from .staging import order_by_stage
from .statistics import absorb_centring, recognise_groups, recognise_normalization, recognise_softmax
from .trained_ranges import adopt_trained_ranges

_TIDY = (drop_copy, merge_transposes, merge_reshapes)
_CONV_INPUTS = (fold_padding, fold_channel_order, fold_flatten, fold_space_to_depth, fold_strided_slices)

PASSES: list[Callable[[Graph], object]] = [
    remove_dead_layers,
    sweep(reshape_before_product, *_TIDY, drop_repeat, transpose_before_pad, round_input_while_transposing),
    sweep(*pictures.RULES),
    # Here every element-wise layer is still one ONNX node, and nothing is fused.
    sweep(recognise_normalization, recognise_softmax, absorb_centring, delay_nan_guard, recognise_groups),
    sweep(*_TIDY, fold_input_views, fold_output_view, fuse_attention),
    sweep(*_TIDY, drop_repeat, fold_pool_padding, transpose_before_resize),
    sweep(merge_chain, convolve_before_upsampling),
    sweep(*_TIDY, shorten_function),
    sweep(*_TIDY, merge_chain, shorten_function, hoist_function, fuse_activation, fold_affine_after, *_CONV_INPUTS),
    sweep(fold_input_views),
    sweep(merge_functions),
    sweep(*_TIDY, shorten_function, fuse_function, fold_affine_after, fold_affine_before),
    contract_multiply_adds,
    sweep(keep_bytes_as_codes),
    adopt_trained_ranges,
    order_by_stage,
]


def simplify(graph: Graph) -> Graph:
    for rewrite in PASSES:
        rewrite(graph)
    return graph

import numpy as np
import pytest
from support.lowering import assert_lowers, assert_refused
from support.onnx_graphs import GraphBuilder


def inputs(g, rank, shared_heads):
    shapes = (4, 19, 8), (shared_heads, 140, 8), (shared_heads, 140, 5)
    return [g.input([2, h, n, c] if rank == 4 else [2, n, h * c], -2, 2) for h, n, c in shapes]


@pytest.mark.parametrize("rank", [3, 4])
@pytest.mark.parametrize("shared_heads", [1, 2, 4])
def test_heads_scales_and_masks(rank, shared_heads):
    g = GraphBuilder(23)
    heads = {"q_num_heads": 4, "kv_num_heads": shared_heads} if rank == 3 else {}
    tensors = inputs(g, rank, shared_heads)
    outputs = [
        g.op("Attention", *tensors, **heads),
        g.op("Attention", *tensors, is_causal=1, scale=0.7, **heads),
        g.op("Attention", *tensors, g.rng.normal(size=(19, 140)), is_causal=1, **heads),
        g.op("Attention", *tensors, g.rng.random((2, 1, 19, 140)) < 0.5, **heads),
    ]
    assert_lowers(g.model(*outputs), g.feeds())


def test_refused_forms():
    g = GraphBuilder(23)
    tensors = inputs(g, 4, 4)
    assert_refused(g.model(g.op("Attention", *tensors, softcap=2.0)), "Attention", "caps")
    assert_refused(g.model(g.op("Attention", *tensors, np.zeros((19, 140), bool))), "Attention", "hides every key")
    cache = g.input([2, 4, 3, 8]), g.input([2, 4, 3, 5])
    assert_refused(g.model(*g.op("Attention", *tensors, None, *cache, outputs=3)), "Attention", "cache")

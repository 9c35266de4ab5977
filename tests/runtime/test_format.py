"""The file that holds a compiled subgraph."""

import runpy
import struct
from pathlib import Path

import numpy as np
import pytest
import xxhash
from support.engine import assert_same_bits

from tidl_ep import _engine
from tidl_ep._compiler.graph.engine import Executable, deserialize, serialize
from tidl_ep._compiler.graph.ir import RESULT, Graph, Layer, Quantization, Tensor, constant, step

HEADER_BYTES = 32


def small_graph():
    x = Tensor("x \N{SNOWMAN}", (None, 3))
    quantization = Quantization(np.dtype(np.int16), np.float32([0.5, 0.25]), np.int32([-7, 9]))
    hidden, y = Tensor("hidden", (None, 2), quantization=quantization), Tensor("y", (None, 2))
    attributes = {
        "weights": np.arange(6, dtype=np.float32).reshape(2, 1, 1, 3),
        "bias": np.float32([1, -1]),
        "groups": 1,
        "strides": [1, 1],
        "dilations": [1, 1],
        "pads": [0, 0, 0, 0],
        "padding": "explicit",
    }
    shared = step("mul", RESULT, constant(np.float32([2, 3])))
    conv = Layer("conv", "conv", [x], [hidden], attributes, step("fma", shared, shared, 1.0))
    return Graph([x], [y], [conv, Layer("elementwise", "convert", [hidden], [y])])


def sealed(data):
    """With the size and the checksum that docs/format.md prescribes."""
    start, rest = bytes(data[:16]) + struct.pack("<Q", len(data)), bytes(data[HEADER_BYTES:])
    return start + struct.pack("<Q", xxhash.xxh64_intdigest(start + rest)) + rest


def test_a_graph_survives_storage_and_is_stored_the_same_again():
    data = serialize(small_graph(), "notes\0\N{SNOWMAN}")
    graph, metadata = deserialize(data)
    assert metadata == "notes\0\N{SNOWMAN}"
    assert serialize(graph, metadata) == data == serialize(small_graph(), metadata)
    assert (graph.inputs[0].name, graph.inputs[0].shape) == ("x \N{SNOWMAN}", (None, 3))
    assert graph.layers[0].attributes["groups"] == 1
    assert graph.layers[0].function.op == "fma"
    x = np.float32([[1, 2, 3]])
    assert_same_bits(Executable(graph).run([x])[0], Executable(small_graph()).run([x])[0])


def test_the_layout_is_the_documented_one():
    value = constant(np.int16([1, -2]), "c")
    description = b"".join(
        [
            struct.pack("<I", 1),  # tensors
            struct.pack("<I1s BII Iq", 1, b"c", 2, 0, 0, 1, 2),  # name, format, shape
            struct.pack("<? BIq", True, 2, 1, 2),  # constant
            struct.pack("<I I Ii", 0, 0, 1, 0),  # layers, inputs, outputs
            struct.pack("<I2s", 2, b"hi"),
        ]
    )
    header = b"\x89TIDLE\r\n" + struct.pack("<II16x", 1, len(description))
    expected = sealed((header + description).ljust(128, b"\0") + struct.pack("<hh", 1, -2))
    assert serialize(Graph([], [value]), "hi") == expected


def test_every_changed_byte_and_every_cut_is_noticed():
    data = serialize(small_graph())
    for position in range(len(data)):
        with pytest.raises(_engine.Error, match=r"damaged|format version"):
            deserialize(data[:position] + bytes([data[position] ^ 0x10]) + data[position + 1 :])
        with pytest.raises(_engine.Error, match="damaged"):
            deserialize(data[:position])
    with pytest.raises(_engine.Error, match="damaged"):
        deserialize(data + b"\0")


def test_bounds_are_checked_behind_a_valid_checksum():
    data = serialize(small_graph())
    for size in range(HEADER_BYTES, len(data)):
        with pytest.raises(_engine.Error, match=r"cut short|past its end"):
            deserialize(sealed(data[:size]))
    with pytest.raises(_engine.Error, match="unused bytes"):
        deserialize(sealed(data + b"\0"))
    with pytest.raises(_engine.Error, match="4294967295 entries; the limit is"):
        deserialize(sealed(data[:HEADER_BYTES] + b"\xff" * 4 + data[HEADER_BYTES + 4 :]))


def test_a_newer_version_is_named():
    data = serialize(small_graph())
    with pytest.raises(_engine.Error, match=r"format version 2, newer than version 1.*upgrade tidl-ep"):
        deserialize(sealed(data[:8] + struct.pack("<I", 2) + data[12:]))


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (struct.pack("<I", 0x20240401), "compiled by TI's own TIDL tools"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\x08\x08\x12\x07pytorch", "not compiled by tidl-ep"),
    ],
)
def test_other_files_are_named(start, message):
    with pytest.raises(_engine.Error, match=message):
        deserialize(start + bytes(100))


def test_the_checksum_is_xxh64(tmp_path):
    data = np.random.default_rng(0).bytes(300_001)
    for size in [*range(100), len(data)]:
        assert _engine.checksum(data[:size]) == xxhash.xxh64_intdigest(data[:size])
    (tmp_path / "a").write_bytes(data[:5])
    (tmp_path / "b").write_bytes(data[5:])
    assert _engine.checksum_files([str(tmp_path / "a"), str(tmp_path / "b")]) == xxhash.xxh64_intdigest(data)
    with pytest.raises(_engine.Error, match="missing: No such file"):
        _engine.checksum_files([str(tmp_path / "missing")])
    with pytest.raises(_engine.Error, match="not a regular file"):
        _engine.checksum_files([str(tmp_path)])


def test_the_table_of_layers_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/support/document_layers.py"))
    assert script["PAGE"].read_text() == script["render"](), "run scripts/support/document_layers.py"

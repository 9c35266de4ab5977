"""Reads data as the tools do, and writes the image files that Pillow cannot."""

import struct
import zlib

import numpy as np

from tidl_ep._data.frames import find_frames
from tidl_ep._data.images import Preprocessing
from tidl_ep._data.inputs import Input


def tensors(data, shape=(1, 3, 6, 8), dtype="float32", **rule):
    frames = find_frames(data, [Input("x", np.dtype(dtype), shape)], Preprocessing(**rule))
    return [frame.load()["x"] for frame in frames]


def png(values, size=None):
    """Of 16 bits. Each row is stored as its difference from the one above, so that a decoder has work to do."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    height, width, channels = np.atleast_3d(values).shape
    rows = np.frombuffer(values.astype(">u2").tobytes(), np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1])), 0, 2, axis=1)
    header = struct.pack(">IIBBBBB", *(size or (width, height)), 16, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(filtered.tobytes())) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def netpbm(values, white):
    height, width = values.shape[:2]
    return f"P{values.ndim + 3} {width} {height} {white}\n".encode() + values.astype(">u2").tobytes()


def tiff(*pages, order="<", deflate=False, planar=False, tags=None):
    """`tags` maps a page's number to further tags of that page."""
    content, link = bytearray((b"II*\0" if order == "<" else b"MM\0*") + bytes(4)), 4

    def append(data):
        content.extend(data + bytes(len(data) % 2))
        return len(content) - len(data) - len(data) % 2

    for number, page in enumerate(pages):
        values = np.atleast_3d(page).astype(page.dtype.newbyteorder(order))
        height, width, channels = values.shape
        strips = [part.tobytes() for part in (values.transpose(2, 0, 1) if planar else [values])]
        strips = [zlib.compress(strip) if deflate else strip for strip in strips]
        fields = {256: [width], 257: [height], 258: [8 * page.itemsize] * channels, 259: [8 if deflate else 1]}
        fields |= {262: [2 if channels > 1 else 1], 273: list(map(append, strips)), 277: [channels], 278: [height]}
        fields |= {279: list(map(len, strips)), 284: [1 + planar], 339: ["uif".index(page.dtype.kind) + 1] * channels}
        entries = []
        for tag, numbers in sorted((fields | (tags or {}).get(number, {})).items()):
            data = struct.pack(f"{order}{len(numbers)}I", *numbers)
            data = data if len(numbers) == 1 else struct.pack(f"{order}I", append(data))
            entries.append(struct.pack(f"{order}HHI", tag, 4, len(numbers)) + data)
        start = append(struct.pack(f"{order}H", len(entries)) + b"".join(entries) + bytes(4))
        struct.pack_into(f"{order}I", content, link, start)
        link = len(content) - 4
    return bytes(content)

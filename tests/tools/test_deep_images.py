import io
import re
from functools import partial

import numpy as np
import pytest
from PIL import Image
from support.image_files import netpbm, png, tensors, tiff

from tidl_ep import Error, Preprocessing
from tidl_ep._data.frames import find_frames
from tidl_ep._data.inputs import Input
from tidl_ep._tools.postprocess import write_overlays

pytestmark = pytest.mark.filterwarnings("error")

FULL = np.random.default_rng(0).integers(0, 65536, (6, 8, 3), np.uint16)
TWELVE = FULL >> 4
GREY = TWELVE[..., 0]
FRACTIONS = (GREY / 4095).astype("f")
WRITERS = {
    "png": png,
    "tiff": tiff,
    "big-endian tiff": partial(tiff, order=">"),
    "deflated tiff": partial(tiff, deflate=True),
    "deflated big-endian tiff": partial(tiff, order=">", deflate=True),
    "netpbm": partial(netpbm, white=65535),
}


@pytest.fixture
def read(tmp_path):
    def read(content, shape=(1, 6, 8, 1), dtype="float32", **rule):
        (tmp_path / "image").write_bytes(content)
        return np.squeeze(tensors(tmp_path / "image", shape, dtype, **rule))

    return read


def saved(values, kind):
    Image.fromarray(values).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_16_bits_are_narrowed_or_kept_and_a_poor_narrowing_draws_a_note(read, write, channels, caplog):
    shape, full, twelve = (1, 6, 8, channels), FULL[..., :channels].squeeze(), TWELVE[..., :channels].squeeze()
    rounds = write is WRITERS["netpbm"] and channels == 3
    np.testing.assert_array_equal(read(write(full), shape), np.rint(full / 257) if rounds else full >> 8)
    np.testing.assert_array_equal(read(write(full), shape, keep_values=True), full)
    assert not caplog.text
    assert read(write(twelve), shape).max() <= 16
    assert "span only 0 to 1" in caplog.text and "--keep-values" in caplog.text


@pytest.mark.parametrize(
    "values",
    [
        GREY + 500,  # millimetres
        GREY // 4 + 40000,  # hundredths of a kelvin
        np.where(GREY < 300, 65535, GREY).astype(np.uint16),
        GREY % 2,
        GREY.astype(np.int16) - 1000,
        GREY.astype(np.int32) * 1000,
        GREY.astype(np.uint32) << 20,
        FRACTIONS,
        FRACTIONS * 9000 - 50,
    ],
)
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("deflate", [False, True])
def test_measurements_are_kept_on_request_and_never_lost_in_silence(read, values, order, deflate, caplog):
    content = tiff(values, order=order, deflate=deflate)
    if values.dtype == np.uint32 and order == ">":
        with pytest.raises(Error, match="not an image that Pillow can open"):
            read(content)
        return
    np.testing.assert_array_equal(read(content, keep_values=True), values)
    assert not caplog.text
    read(content)
    told = re.search(r"from (\S+) to ([\d.]+)", caplog.text).groups()
    np.testing.assert_allclose(np.array(told, float), [values.min(), values.max()], rtol=1e-5)


def test_floats_are_read_as_stored(read, caplog):
    np.testing.assert_array_equal(read(tiff(FRACTIONS * 255)), FRACTIONS * 255)
    assert not caplog.text
    np.testing.assert_array_equal(read(tiff(FRACTIONS), mean=[1], scale=[2]), (FRACTIONS - 1) * 2)
    holes = np.where(GREY < 300, np.nan, FRACTIONS)
    np.testing.assert_array_equal(read(tiff(holes)), holes)


def test_formats_that_state_their_white_keep_their_values(read, caplog):
    np.testing.assert_array_equal(read(netpbm(GREY, 4095), keep_values=True), GREY)
    np.testing.assert_array_equal(read(netpbm(TWELVE, 4095), (1, 6, 8, 3), keep_values=True), TWELVE)
    np.testing.assert_array_equal(read(saved(GREY, "JPEG2000"), keep_values=True), GREY)
    np.testing.assert_allclose(read(netpbm(GREY, 4095)), GREY / 16, atol=1)
    assert not caplog.text


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM", "JPEG2000", "AVIF", "BMP"])
def test_keeping_values_leaves_8_bits_alone(read, kind):
    content = saved((FULL >> 8).astype(np.uint8), kind)
    np.testing.assert_array_equal(read(content, keep_values=True), read(content))


def test_bits_that_pillow_cannot_reach_are_refused(read):
    np.testing.assert_array_equal(read(tiff(FULL, planar=True, deflate=True), (1, 6, 8, 3)), FULL >> 8)
    with pytest.raises(Error, match="cannot read all the bits"):
        read(tiff(FULL, planar=True, deflate=True), keep_values=True)
    with pytest.raises(Error, match="a plane of 16 bits"):
        read(tiff(FULL, planar=True))


def test_stored_values_follow_the_inputs_channels(read):
    kept = partial(read, keep_values=True)
    np.testing.assert_array_equal(kept(png(GREY), (1, 3, 6, 8)), [GREY] * 3)
    np.testing.assert_array_equal(kept(png(FULL), (1, 6, 8, 3), bgr=True), FULL[..., ::-1])
    np.testing.assert_allclose(kept(png(FULL)), FULL @ [0.299, 0.587, 0.114], rtol=1e-6)
    alpha = (GREY % 2) * 65535
    np.testing.assert_array_equal(kept(png(np.dstack([FULL, alpha])), (1, 6, 8, 4)), np.dstack([FULL, alpha]))
    np.testing.assert_array_equal(kept(png(np.dstack([GREY, alpha]))), np.where(alpha, GREY, 65535))


def test_stored_values_are_turned_resized_and_paged(read):
    kept = partial(read, keep_values=True)
    np.testing.assert_array_equal(kept(tiff(FULL[::-1, ::-1], tags={0: {274: [3]}}), (1, 6, 8, 3)), FULL)
    np.testing.assert_array_equal(kept(tiff(FULL, TWELVE), (1, 6, 8, 3)), [FULL, TWELVE])
    np.testing.assert_array_equal(kept(png(GREY), (1, 6, 6, 1), resize="crop"), GREY[:, 1:7])
    np.testing.assert_array_equal(kept(png(GREY), (1, 8, 8, 1), resize="pad"), np.pad(GREY, ((0, 2), (0, 0))))
    np.testing.assert_allclose(kept(png(np.full((60, 80), 1001))), 1001)


def test_stored_values_for_narrow_inputs(read):
    np.testing.assert_array_equal(read(png(GREY), dtype="uint16", keep_values=True), GREY, strict=True)
    np.testing.assert_array_equal(read(png(GREY), dtype="uint8", keep_values=True, scale=[1 / 32]), np.rint(GREY / 32))
    for content, dtype in ((png(GREY), "uint8"), (tiff(FRACTIONS), "uint8"), (tiff(FRACTIONS * 1e6), "float16")):
        with pytest.raises(Error, match="cannot hold the pixels"):
            read(content, dtype=dtype, keep_values=True)


def test_a_folder_of_deep_images_draws_one_note(tmp_path, caplog):
    for index in range(5):
        (tmp_path / f"{index}.png").write_bytes(png(GREY))
    tensors(tmp_path)
    assert len(caplog.records) == 1 and "0.png" in caplog.text


def test_an_overlay_shows_stored_values_over_the_whole_range(tmp_path):
    (tmp_path / "a.png").write_bytes(png(GREY))
    target, rule = Input("x", np.dtype("f"), (1, 1, 6, 8)), Preprocessing(keep_values=True)
    (frame,) = find_frames(tmp_path, [target], rule)
    (path,) = write_overlays(frame, np.zeros((1, 6, 8)), target, rule, tmp_path / "out")
    with Image.open(path) as overlay:
        np.testing.assert_allclose(np.asarray(overlay)[..., 0], (GREY - GREY.min()) / np.ptp(GREY) * 255, atol=0.5)


def test_the_new_field_comes_last():
    assert Preprocessing([1], [2], True, "pad", (9, 9), (8, 8), True).keep_values
    assert Preprocessing([1], [2], True, "pad", (9, 9), (8, 8)).size == (8, 8)

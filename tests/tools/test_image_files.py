import re

import numpy as np
import pytest
from PIL import Image
from support.image_files import png, tensors, tiff

from tidl_ep import Error

pytestmark = pytest.mark.filterwarnings("error")

HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(range(256))
CUT_JPEG = b"\xff\xd8\xff\xe0\0\x10JFIF\0\1"
UNREADABLE = [
    ("a.HEIC", HEIC, "cannot open HEIC"),
    ("phone.jpg", HEIC, "cannot open HEIC"),
    ("a.jxl", b"\xff\x0a" + bytes(40), "cannot open JXL"),
    ("a.eps", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 6\n", "cannot open EPS"),
    ("cut.jpg", CUT_JPEG, "cut short, damaged"),
    ("page.png", b"<html>Not found</html>", "cut short, damaged"),
    ("empty.jpg", b"", "the file is empty"),
]


def flat(value, size=(8, 6)):
    return Image.new("RGB", size, (value,) * 3)


def levels(data):
    return [round(float(x.mean()), -1) for x in tensors(data)]


@pytest.mark.parametrize("suffix", ["avif", "jp2", "j2k", "tga", "pcx", "qoi", "sgi", "webp", "bmp"])
def test_whatever_pillow_opens_is_an_image(tmp_path, suffix, caplog):
    flat(100).save(tmp_path / f"a.{suffix}")
    assert levels(tmp_path) == levels(tmp_path / f"a.{suffix}") == [100]
    assert not caplog.text


def test_other_files_are_not_taken_for_images(tmp_path):
    flat(10).save(tmp_path / "BMW.png")
    flat(20).save(tmp_path / "raw.bin", "TGA")
    (tmp_path / "list.txt").write_text("BMW.png\n" * 9)
    assert levels(tmp_path) == [10] and levels(tmp_path / "list.txt") == [10] * 9


@pytest.mark.parametrize(("name", "content", "cause"), UNREADABLE, ids=[name for name, *_ in UNREADABLE])
def test_an_image_that_cannot_be_opened_is_named_with_its_cause(tmp_path, caplog, name, content, cause):
    (tmp_path / name).write_bytes(content)
    (tmp_path / ".DS_Store").write_bytes(bytes(8))
    (tmp_path / "list.txt").write_text(name)
    flat(10).save(tmp_path / "good.png")
    assert levels(tmp_path) == [10]
    (note,) = (message for message in caplog.messages if name in message)
    assert cause in note and ".DS_Store" not in note
    for data in (name, "list.txt"):
        with pytest.raises(Error, match=re.escape(name) + f".*({cause}|Truncated)"):
            tensors(tmp_path / data)


def test_a_binary_file_of_no_known_kind(tmp_path):
    (tmp_path / "frames.db").write_bytes(b"SQLite format 3" + bytes(40))
    with pytest.raises(Error, match=r"frames\.db is not an image that Pillow can open, a list"):
        tensors(tmp_path / "frames.db")


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_each_page_is_a_frame(tmp_path, suffix, caplog):
    flat(10).save(tmp_path / f"a.{suffix}", save_all=True, append_images=[flat(100), flat(200)])
    assert levels([tmp_path, tmp_path / f"a.{suffix}"]) == [10, 100, 200] * 2
    assert "has 3 pages" in caplog.text and "only the first" not in caplog.text
    (tmp_path / "list.txt").write_text(f"a.{suffix} 4")
    assert levels(tmp_path / "list.txt") == [10]
    assert "only the first page" in caplog.text


def test_previews_and_masks_are_not_frames(tmp_path, caplog):
    flat(10).save(tmp_path / "phone.jpg", "MPO", save_all=True, append_images=[flat(200)])
    pages = [np.full((6, 8), value, np.uint8) for value in (20, 30, 40, 50)]
    (tmp_path / "scan.tif").write_bytes(tiff(*pages, tags={0: {254: [1]}, 2: {254: [4], 262: [4]}}))
    assert levels(tmp_path) == [10, 30, 50]
    assert "only the preview" not in caplog.text
    (tmp_path / "raw.dng").write_bytes(tiff(pages[0], tags={0: {254: [1]}}))
    assert levels(tmp_path / "raw.dng") == [20] and "only the preview" in caplog.text


def test_the_pages_before_a_damaged_one_are_read(tmp_path, caplog):
    pages = [np.full((6, 8), value, np.uint8) for value in (20, 30)]
    (tmp_path / "a.tif").write_bytes(tiff(*pages)[:-130])
    assert levels(tmp_path) == [20] and "damaged after page 1" in caplog.text


@pytest.mark.parametrize("size", [(12000, 9000), (16320, 12240)])
def test_a_phones_largest_photos_are_read_quietly(tmp_path, size, caplog):
    Image.new("L", size, 100).save(tmp_path / "a.jpg")
    before = Image.MAX_IMAGE_PIXELS
    assert (tensors(tmp_path, (1, 1, 6, 8), resize="crop")[0] == 100).all()
    assert not caplog.text and before == Image.MAX_IMAGE_PIXELS


def test_an_image_that_would_make_too_large_a_frame(tmp_path):
    Image.new("L", (12000, 9000)).save(tmp_path / "a.jpg")
    with pytest.raises(Error, match=r"under 1 GB in float; use --size"):
        tensors(tmp_path, (1, 3, None, None))


def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path):
    (tmp_path / "a.png").write_bytes(png(np.zeros((1, 1)), size=(16385, 16384)))
    with pytest.raises(Error, match=r"a\.png has more than 268,435,456 pixels"):
        tensors(tmp_path)

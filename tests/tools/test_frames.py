import re

import numpy as np
import pytest
from PIL import Image
from support.image_files import tensors

from tidl_ep import Error
from tidl_ep._data.frames import at_most, find_frames
from tidl_ep._data.images import Preprocessing
from tidl_ep._data.inputs import Input
from tidl_ep._tools.output_files import files_read, refuse_overwriting

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def seen(image, tmp_path, name="a.png", **saving):
    image.save(tmp_path / name, **saving)
    return tensors(tmp_path / name)[0][0].transpose(1, 2, 0)


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a photo.png")
    return tmp_path / "a photo.png"


def test_mean_and_scale_follow_the_models_channel_order(photo):
    (x,) = tensors(photo, mean=[1, 2, 3], scale=[0.5], bgr=True)
    np.testing.assert_array_equal(x[0].transpose(1, 2, 0), (PIXELS[..., ::-1] - np.array([1, 2, 3])) * 0.5)


def test_the_models_layout_type_and_batch_are_followed(photo):
    (x,) = tensors(photo, (2, None, None, 3), "uint8")
    np.testing.assert_array_equal(x, [PIXELS, PIXELS], strict=True)
    assert tensors(photo, (1, None, None), size=(5, 7))[0].shape == (1, 7, 5)


def test_grey_images_of_8_and_16_bits(tmp_path):
    grey = PIXELS[..., 0]
    for stored in (grey, grey.astype(np.uint16) * 257):
        np.testing.assert_array_equal(seen(Image.fromarray(stored), tmp_path), np.dstack([grey] * 3))


def test_palettes_are_looked_up_and_transparency_shows_white(tmp_path):
    image = Image.fromarray(np.tile(np.uint8([0, 1]), (6, 4)))
    image.putpalette([10, 20, 30, 40, 50, 60])
    assert seen(image, tmp_path, transparency=1)[0, :2].tolist() == [[10, 20, 30], [255, 255, 255]]
    assert (seen(Image.new("RGBA", (8, 6), (9, 9, 9, 0)), tmp_path) == 255).all()


def test_exif_rotation_is_undone(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    np.testing.assert_array_equal(seen(Image.fromarray(np.rot90(PIXELS)), tmp_path, exif=exif), PIXELS)


def test_resize_rules(photo):
    np.testing.assert_array_equal(tensors(photo, (1, 6, 6, 3), resize="crop")[0][0], PIXELS[:, 1:7])
    np.testing.assert_array_equal(tensors(photo, (1, 2, 2, 3), resize_to=(8, 6))[0][0], PIXELS[2:4, 3:5])
    padded = tensors(photo, (1, 8, 8, 3), resize="pad")[0][0]
    np.testing.assert_array_equal(padded, np.vstack([PIXELS, np.full((2, 8, 3), 114)]))


def test_a_folder_is_read_in_natural_order_without_its_stray_files(tmp_path, caplog):
    for number in (10, 2):
        Image.new("L", (8, 6), number).save(tmp_path / f"frame{number}.PNG")
    for name in ("Thumbs.db", "._frame2.PNG", "labels.txt"):
        (tmp_path / name).write_text("stray")
    assert [x.max() for x in tensors(tmp_path)] == [2, 10]
    assert "._frame2.PNG, Thumbs.db, labels.txt" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_people_write_it(photo, encoding):
    lines = ["# photos", "", "a photo.png", '"a photo.png"\t7 ', ".\\a photo.png 3", "a photo.png,4"]
    (photo.parent / "list.txt").write_text("\r\n".join(lines), encoding)
    frames = find_frames(photo.parent / "list.txt", [Input("x", np.dtype("f"), (1, 3, 6, 8))], Preprocessing())
    assert [(*frame.pictures[0].paths, frame.pictures[0].label) for frame in frames] == [
        (photo, label) for label in (None, 7, 3, 4)
    ]


@pytest.mark.parametrize(
    ("shape", "count"), [((1, 3, 6, 8), 1), ((3, 6, 8), 1), ((5, 3, 6, 8), 5), ((5, 1, 3, 6, 8), 5)]
)
def test_an_array_holds_one_frame_or_many(tmp_path, shape, count):
    array = np.arange(np.prod(shape), dtype=np.float64).reshape(shape)
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(
        tensors(tmp_path / "a.npy"), array.reshape(count, 1, 3, 6, 8).astype("f"), strict=True
    )


@pytest.mark.parametrize(
    ("stored", "declared", "fed"),
    [
        ((5, 6, 8), (1, 1, 6, 8), (5, 1, 1, 6, 8)),
        ((5, 6, 8), (1, 6, 8, 1), (5, 1, 6, 8, 1)),
        ((5, 6, 8), (None, 1, None, None), (5, 1, 1, 6, 8)),
        ((4, 6, 8), (2, 1, 6, 8), (2, 2, 1, 6, 8)),
        ((6, 8), (1, 1, 6, 8), (1, 1, 1, 6, 8)),
        ((6, 8, 1), (1, 1, None, None), (1, 1, 1, 6, 8)),
        ((5, 6, 8, 1), (1, 1, 6, 8), (5, 1, 1, 6, 8)),
        ((5, 1, 6, 8), (1, 6, 8, 1), (5, 1, 6, 8, 1)),
        ((5, 1, 1, 6, 8), (6, 8), (5, 6, 8)),
        ((5, 160), (1, 1, None), (5, 1, 1, 160)),
        ((5,), (1, 1), (5, 1, 1)),
        ((5, 1), (), (5,)),
    ],
)
def test_axes_of_size_one_may_be_missing_or_extra(stored, declared, fed):
    array = np.arange(np.prod(stored), dtype="f")
    np.testing.assert_array_equal(tensors(array.reshape(stored), declared), array.reshape(fed), strict=True)


@pytest.mark.parametrize(
    ("stored", "declared", "ending"),
    [
        ((1, 3, 6, 8), (1, 1, 6, 8), r"\)$"),
        ((6, 8, 3), (1, 1, None, None), r"\)$"),
        ((5, 8, 6), (1, 1, 6, 8), r"\)$"),
        ((3, 6, 8), (2, 1, 6, 8), r"\)$"),
        ((5, 6, 8, 3), (1, 3, 6, 8), "transpose it"),
    ],
)
def test_an_array_is_never_scrambled_to_fit(stored, declared, ending):
    with pytest.raises(Error, match=f"does not fit.*{ending}"):
        tensors(np.zeros(stored), declared)


def test_image_flags_that_miss_the_arrays_draw_a_note(photo, caplog):
    np.save(photo.with_name("b.npy"), np.ones((3, 6, 8)))
    tensors(photo.parent, keep_values=True)
    assert not caplog.text
    array, image = tensors(photo.parent, scale=[0.5], bgr=True)
    assert (array == 1).all() and image.max() == PIXELS.max() / 2
    assert re.search(r"--scale, --bgr.*images only.*b\.npy", caplog.text)


def test_linked_folders_are_read_once_and_never_upwards(tmp_path, caplog):
    for name, value in (("data/real", 1), ("store/night", 2), ("store/unrelated", 3)):
        (tmp_path / name).mkdir(parents=True)
        Image.new("L", (8, 6), value).save(tmp_path / name / "a.png")
    links = {"data/alias": "real", "data/night": "../store/night", "data/real/loop": "..", "data/up": ".."}
    links |= {"store/night/back": "../../data", "store/night/up": "..", "data/gone": "nowhere", "data/self": "self"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    frames = find_frames(tmp_path / "data", [Input("x", np.dtype("f"), (1, 3, 6, 8))], Preprocessing())
    assert [frame.name for frame in frames] == [f"{tmp_path}/data/{name}/a.png" for name in ("night", "real")]
    assert "gone, self (broken links" in caplog.text and "alias, night/back, night/up and 2 more" in caplog.text


def test_an_array_in_a_linked_folder_is_not_overwritten(tmp_path):
    for name in ("data", "store"):
        (tmp_path / name).mkdir()
    (tmp_path / "data/link").symlink_to("../store")
    np.savez(tmp_path / "store/a.npz", x=[1])
    with pytest.raises(Error, match="is an input"):
        refuse_overwriting(tmp_path / "store/a.npz", files_read(data=[tmp_path / "data"]))


def test_several_inputs_are_matched_by_name(tmp_path):
    inputs = [Input("a", np.dtype("f"), (1, 2)), Input("b", np.dtype("int64"), (3,))]
    np.savez(tmp_path / "data.npz", b=[1, 2, 3], a=[[1, 2], [3, 4]])
    feeds = [frame.load() for frame in find_frames(tmp_path, inputs, Preprocessing())]
    assert [(feed["a"].tolist(), feed["b"].tolist()) for feed in feeds] == [
        ([[1, 2]], [1, 2, 3]),
        ([[3, 4]], [1, 2, 3]),
    ]
    with pytest.raises(Error, match="no array for the input 'b'"):
        find_frames({"a": np.zeros((1, 2))}, inputs, Preprocessing())


def test_a_sample_is_spread_over_all_frames():
    assert at_most(range(10), 3) == [0, 3, 6]


def test_data_that_does_not_fit_is_refused(photo, tmp_path):
    (tmp_path / "cut.png").write_bytes(photo.read_bytes()[:80])
    (tmp_path / "list.txt").write_text("a photo.png\nghost.png\n")
    (tmp_path / "empty").mkdir()
    np.save(tmp_path / "objects.npy", np.array([{}]))
    for data, arguments, message in [
        (tmp_path / "cut.png", {}, r"cannot read the image .*cut\.png"),
        (tmp_path / "list.txt", {}, r"line 2: there is no image 'ghost\.png'"),
        (tmp_path / "empty", {}, "no images or arrays"),
        (tmp_path / "ghost", {}, "no file or folder"),
        (tmp_path / "objects.npy", {}, "does not hold NumPy arrays of numbers"),
        (photo, {"mean": [1, 2]}, "the mean has 2 numbers"),
        (photo, {"dtype": "uint8", "mean": [128]}, "cannot hold the pixels"),
        (photo, {"shape": (1, 10)}, "does not take images"),
        (photo, {"resize_to": (4, 4)}, "cannot crop 8x6"),
        (np.zeros((1, 6, 8, 3)), {}, r"\[1, 6, 8, 3\], which does not fit input 'x'"),
        (np.full((1, 3, 6, 8), 0.5), {"dtype": "uint8"}, "values that do not fit"),
        (np.zeros((1, 3, 6, 8)), {"bgr": True}, "are for images"),
    ]:
        with pytest.raises(Error, match=message):
            tensors(data, **arguments)

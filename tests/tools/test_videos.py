import sys
from pathlib import Path

import av
import numpy as np
import pytest

from tidl_ep import Error, Preprocessing
from tidl_ep._data.frames import at_most, find_frames
from tidl_ep._data.inputs import Input

INPUT = Input("x", np.dtype(np.float32), (1, 3, 16, 16))
COUNT = 80


def write_video(path, codec="libx264"):
    """Frame n has the red value 3n, and half as much blue."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, width=64, height=48, pix_fmt="yuv420p")
        stream.codec_context.gop_size, stream.codec_context.max_b_frames = 12, 2
        stream.options = {"qp": "4"} if codec == "libx264" else {"qmax": "2"}
        for number in range(COUNT):
            pixels = np.full((48, 64, 3), (3 * number, 3 * number, 3 * number // 2), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


@pytest.mark.parametrize("name", ["a.mp4", "b.MKV", "c.avi", "d.h264", "e.ts", "f:1.mov"])
def test_frames_are_spread_over_a_video_and_read_in_any_order(name, tmp_path):
    write_video(path := tmp_path / name)
    frames = find_frames(path, [INPUT], Preprocessing())
    assert [frame.name for frame in at_most(frames, 2)] == [f"{path}[0]", f"{path}[40]"]
    reds = [frame.load()["x"][0, 0].mean() for frame in frames]
    np.testing.assert_allclose(reds, 3 * np.arange(COUNT), atol=4)
    for number in (70, 3, 4, 4, 50, 79, 0):
        pixels = frames[number].load()["x"][0]
        assert pixels[0].mean() == reds[number] and abs(pixels[2].mean() - 1.5 * number) < 5


def test_bad_videos_and_a_missing_extra_are_named(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("bad.mp4").write_bytes(b"not a video")
    with pytest.raises(Error, match=r"cannot read the video bad\.mp4"):
        find_frames("bad.mp4", [INPUT], Preprocessing())
    with pytest.raises(Error, match="no images"):
        find_frames(".", [INPUT], Preprocessing())
    assert "only if --data names it" in caplog.text
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(Error, match=r"tidl-ep\[video\]"):
        find_frames("bad.mp4", [INPUT], Preprocessing())

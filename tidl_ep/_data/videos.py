"""Reads the frames of a video file with PyAV, one at a time and in any order."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from .._files import Error, optional_module

_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".3gp", ".ogv", ".mpg", ".mpeg", ".ts"}
_SUFFIXES |= {".mts", ".m2ts", ".mxf", ".y4m", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".ivf"}
_WORTH_A_SEEK = 30  # frames


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


class Video:
    """Holds the frames' times and one decoder, and never more than one picture."""

    def __init__(self, path: Path) -> None:
        self.path, self._av = path, optional_module("av", "video", f"reading the video {path}")
        self._container: Any
        self._close: weakref.finalize | None = None
        self._number = -1
        self._latest: Any = None
        with self._reading():
            self._open()
            packets = self._container.demux(self._stream)
            times = [packet.pts for packet in packets if packet.size and not packet.is_discard]
            self._open()
        if not times:
            raise Error(f"the video {path} has no frames")
        self.count = len(times)
        # A bare stream has no times, and AVI's are in the order of decoding. Their frames are counted from the start.
        is_timed = None not in times and len(set(times)) == len(times) and self._container.format.name != "avi"
        self._times = sorted(times) if is_timed else None

    def frame(self, number: int) -> Image.Image:
        """Upright, as a player shows it."""
        with self._reading():
            if number != self._number:
                self._latest, self._number = self._decoded(number), number
            image = self._latest.to_image()
            return image.rotate(self._latest.rotation, expand=True) if self._latest.rotation else image

    def _decoded(self, number: int) -> Any:
        if self._times and not self._number < number <= self._number + _WORTH_A_SEEK:
            self._container.seek(self._times[number], stream=self._stream)
            self._frames = self._container.decode(self._stream)
            if (found := self._next_from(number)) is not None and found.pts == self._times[number]:
                return found
            self._open()  # a container without an index may seek too far
        elif number < self._number:
            self._open()
        if (found := self._next_from(number)) is None:
            raise Error(
                f"the video {self.path} is cut short or damaged at frame {number} of {self.count}; encode it again"
            )
        return found

    def _next_from(self, number: int) -> Any:
        for position, frame in enumerate(self._frames, self._number + 1):
            if frame.pts >= self._times[number] if self._times and frame.pts is not None else position >= number:
                return frame
        return None

    def _open(self) -> None:
        if self._close:
            self._close()
        # A playlist under a video's name must not reach the network.
        self._container = self._av.open(str(self.path.absolute()), options={"protocol_whitelist": "file"})
        self._close = weakref.finalize(self, self._container.close)
        if not self._container.streams.video:
            raise Error(f"{self.path} has no pictures")
        self._stream = self._container.streams.best("video")
        self._frames, self._number = self._container.decode(self._stream), -1

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except self._av.FFmpegError as error:
            raise Error(f"cannot read the video {self.path}: {error.strerror}; encode it again") from error

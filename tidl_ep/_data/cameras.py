"""The formats in which cameras deliver frames, and how a model says that it takes one."""

import json
from dataclasses import asdict, dataclass
from typing import Literal, Self, get_args

import numpy as np
from PIL import Image

from .._files import Error

Format = Literal["rgb", "bgr", "gray", "nv12"]
Yuv = Literal["bt601", "bt601-full", "bt709", "bt709-full"]
Size = tuple[int, int]  # width, height
Window = tuple[float, float, float, float]  # left, top, right, bottom

MAX_SIDE = 16384
METADATA_PREFIX = "tidl_ep.camera."  # and then the input's name
NODE_MARK = "/tidl_ep.camera"  # in the names of the nodes that prepare a frame
LUMA = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722)}


@dataclass(frozen=True)
class Camera:
    """Frames of uint8, channels last. NV12 is one array: the rows of Y, then half as many of U and V in turn.

    `size` is the frame's (width, height); by default, that of the model's input. `yuv` is the standard of NV12's
    colours, in limited range unless it ends in "-full".
    """

    format: Format
    size: Size | None = None
    yuv: Yuv = "bt601"

    def __post_init__(self) -> None:
        for name, value, choices in (("input format", self.format, Format), ("YUV standard", self.yuv, Yuv)):
            if value not in get_args(choices):
                raise Error(f"the {name} '{value}' is none of {', '.join(get_args(choices))}")
        if self.yuv != "bt601" and self.format != "nv12":
            raise Error(f"a YUV standard is for nv12, and the input format is {self.format}")
        if self.size is None:
            return
        sides = np.asarray(self.size)
        if sides.shape != (2,) or sides.dtype.kind not in "iu" or not 0 < sides.min() <= sides.max() <= MAX_SIDE:
            raise Error(f"the frame's size must be a width and a height of 1 to {MAX_SIDE}, but is {self.size!r}")
        if self.format == "nv12" and (sides % 2).any():
            raise Error(f"NV12 frames have even sides, not {sides[0]}x{sides[1]}; give the camera's with --frame-size")
        object.__setattr__(self, "size", tuple(sides.tolist()))

    @property
    def channels(self) -> int:
        return 1 if self.format == "gray" else 3

    def shape(self, size: Size) -> tuple[int, ...]:
        return (size[1] * 3 // 2, size[0]) if self.format == "nv12" else (size[1], size[0], self.channels)

    def from_rgb(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and the offsets that make a colour frame's channels from red, green and blue."""
        if self.format != "nv12":
            return np.eye(3)[:: -1 if self.format == "bgr" else 1], np.zeros(3)
        standard, _, full = self.yuv.partition("-")
        luma = np.array(LUMA[standard])
        blue, red = ((np.eye(3)[index] - luma) / (2 - 2 * luma[index]) for index in (2, 0))
        spans = np.array([255, 255, 255] if full else [219, 224, 224]) / 255
        return np.array([luma, blue, red]) * spans[:, None], np.array([0 if full else 16, 128, 128])

    def frame_of(self, pixels: np.ndarray) -> np.ndarray:
        """What the camera would deliver for an RGB or grey picture of its size."""
        if self.format != "nv12":
            return pixels[..., ::-1] if self.format == "bgr" else pixels
        image, (matrix, offsets) = Image.fromarray(pixels), self.from_rgb()
        rows = np.column_stack([matrix, offsets])
        luma = np.asarray(image.convert("L", tuple(rows[0])))
        chroma = np.asarray(image.reduce(2).convert("RGB", tuple(rows.ravel())))[..., 1:]
        return np.vstack([luma, chroma.reshape(len(chroma), -1)])


@dataclass(frozen=True)
class Intake:
    """How a model takes a camera's frames: which they are, and where one lies in the picture that the network sees."""

    camera: Camera
    size: Size  # of that picture
    window: Window

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            fields = json.loads(text)
            (width, height), (left, top, right, bottom) = map(int, fields["size"]), map(float, fields["window"])
            return cls(Camera(**fields["camera"]), (width, height), (left, top, right, bottom))
        except (ValueError, TypeError, LookupError) as error:
            raise Error(f"the model's metadata '{METADATA_PREFIX}*' is damaged; compile it again") from error

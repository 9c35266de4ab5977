"""The arguments that several commands share, and their conversion to the API's values."""

import math
import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._data.cameras import Size
from .._data.images import Preprocessing
from .._files import Error
from .evaluation.scoring_flags import scoring_of
from .sessions import MAX_THREADS, Runtime


class ResizeRule(StrEnum):
    stretch = "stretch"
    crop = "crop"
    pad = "pad"
    pad_centre = "pad-centre"


Model = Annotated[Path, Argument(metavar="MODEL", help="An ONNX, TFLite, Caffe or TensorFlow model.")]
Artifacts = Annotated[Path, Argument(metavar="DIR", help="An artifacts folder.")]
OptionalArtifacts = Annotated[
    Path | None,
    Argument(metavar="[DIR]", help="An artifacts folder. A one-file model needs none.", show_default="MODEL.tidl"),
]
Data = Annotated[
    list[Path] | None,
    Option("--data", metavar="PATH", help="A folder, a list, an image, a video, .npy or .npz. Repeatable."),
]
Options = Annotated[list[str] | None, Option("--option", metavar="KEY=VALUE", help="A provider option. Repeatable.")]
Threads = Annotated[int, Option(min=0, max=MAX_THREADS, metavar="N", help="0 is one for each core.")]
CustomOps = Annotated[
    list[Path] | None, Option("--custom-ops", metavar="LIBRARY", help="A library of custom operators. Repeatable.")
]
Target = Annotated[
    str | None, Option(metavar="CPU", help="A kernel family or a board, such as avx512vnni, tda4vm or rpi5.")
]
Json = Annotated[bool, Option("--json", help="Print the same facts as JSON.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Also write a report, as one HTML page.")]


def _image_flag(help_text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help_text, metavar=metavar, rich_help_panel="Images (compile stores these flags)")


def _image_fields(
    mean: Annotated[str | None, _image_flag("Subtracted from each pixel of 0 to 255.", metavar="M[,M,M]")] = None,
    scale: Annotated[str | None, _image_flag("Multiplied after that, such as 1/255.", metavar="S[,S,S]")] = None,
    bgr: Annotated[bool | None, _image_flag("The model takes blue first, or red.", "--bgr/--rgb")] = None,
    resize: Annotated[
        ResizeRule | None, _image_flag("How an image gets the model's shape: by default, stretch.")
    ] = None,
    resize_to: Annotated[str | None, _image_flag("Resize to this, then take the centre.", metavar="WxH")] = None,
    pad_value: Annotated[int | None, _image_flag("The grey to pad with: by default, 114.", metavar="0..255")] = None,
    size: Annotated[str | None, _image_flag("The size, if the model leaves it open.", metavar="WxH")] = None,
    keep_values: Annotated[
        bool | None,
        _image_flag("Read images of more than 8 bits as stored, or as 0 to 255.", "--keep-values/--top-bits"),
    ] = None,
) -> dict[str, Any]:
    """The fields of Preprocessing whose flags were given."""
    fields = {
        "mean": None if mean is None else _numbers("--mean", mean),
        "scale": None if scale is None else _numbers("--scale", scale),
        "bgr": bgr,
        "resize": resize and resize.value,
        "keep_values": keep_values,
        "pad_value": pad_value,
    }
    given: dict[str, Any] = {name: value for name, value in fields.items() if value is not None}
    for name, flag, text in (("resize_to", "--resize-to", resize_to), ("size", "--size", size)):
        if text is not None:
            given[name] = None if text == "none" else width_and_height(flag, text)
    return given


def _runtime(threads: Threads = 0, custom_ops: CustomOps = None) -> Runtime:
    return Runtime(threads, custom_ops or ())


_GROUPS: dict[str, Callable[..., object]] = {"images": _image_fields, "runtime": _runtime, "scoring": scoring_of}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer, in place of the command's `images`, `runtime` and `scoring`, the flags that they are made from."""
    own = signature(command).parameters
    groups = {name: dict(signature(make).parameters) for name, make in _GROUPS.items() if name in own}
    groups["runtime"]["threads"] = groups["runtime"]["threads"].replace(default=own["runtime"].default.threads)
    parameters = [flag for name in own for flag in groups.get(name, {name: own[name]}).values()]

    @wraps(command)
    def expanded(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = _GROUPS[name](**{flag: arguments.pop(flag) for flag in group})
        if "images" in own and own["images"].default is not None:  # the command has no stored flags to fall back on
            arguments["images"] = Preprocessing(**arguments["images"])
        command(**arguments)

    vars(expanded)["__signature__"] = Signature(parameters)
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def required(data: list[Path] | None) -> list[Path]:
    if not data:
        raise Error("--data is needed: a folder, a list of images, an image, a video, or an .npy or .npz file")
    return data


def pairs(flag: str, texts: Sequence[str] | None) -> dict[str, str]:
    """Of a key that is given twice, the last value counts."""
    for text in texts or ():
        if "=" not in text:
            raise Error(f"{flag} takes KEY=VALUE, but got '{text}'")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in texts or ())}


def shapes(texts: Sequence[str] | None) -> dict[str, list[int]]:
    result = {}
    for name, _, sizes in (text.rpartition("=") for text in texts or ()):
        if not name or not re.fullmatch(r"\d{1,9}([x,]\d{1,9})*", sizes):
            raise Error(f"--shape takes a name and sizes, such as image=1x3x480x640, but got '{name}={sizes}'")
        result[name] = [int(size) for size in re.split("[x,]", sizes)]
    return result


def overrides(words: Sequence[str]) -> dict[str, str]:
    """TI's `--key value`, where a value may be several words; `--key=value` works too."""
    values: dict[str, list[str]] = {}
    for word in words:
        if word.startswith("--"):
            key, equals, value = word[2:].partition("=")
            current = values[key] = [value] if equals else []
        elif not values:
            raise Error(f"expected --key value after the configuration, but got '{word}'")
        else:
            current.append(word)
    if bare := [key for key, value in values.items() if not value]:
        raise Error(f"--{bare[0]} needs a value")
    return {key: " ".join(value) for key, value in values.items()}


def _numbers(flag: str, text: str) -> tuple[float, ...]:
    quotients = (word.partition("/") for word in text.replace(",", " ").split())
    try:
        numbers = tuple(float(above) / float(below or 1) for above, _, below in quotients)
    except (ValueError, ZeroDivisionError):
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise Error(f"{flag} takes finite numbers or fractions, separated by commas, but got '{text}'")
    return numbers


def width_and_height(flag: str, text: str | None) -> Size | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})(?:[xX,](\d{1,9}))?", text)
    if not match:
        raise Error(f"{flag} takes a width and a height, such as 640x480, but got '{text}'")
    return int(match[1]), int(match[2] or match[1])

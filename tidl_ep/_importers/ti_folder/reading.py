"""Takes the model, its preprocessing and its options from a model folder, or from a `*_config.yaml` of TI's zoo."""

import logging
import math
import os
import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..._data.cameras import Size
from ..._data.images import Preprocessing, image_axes
from ..._data.inputs import model_inputs
from ..._files import Error, read_text
from ..formats import read_model

log = logging.getLogger(__name__)

PARAMETERS = "param.yaml"
PROTOTXT_OPTION = "object_detection:meta_layers_names_list"
RANGES_OPTION = "advanced_options:quant_params_proto_path"

_MAX_CHARACTERS = 1 << 20  # PyYAML is slow
# They name places on the machine that the folder came from, and some would be written to.
_PLACES = ("artifacts_folder", "tidl_tools_path", "trace_folder", "advanced_options:log_file_name")


@dataclass(frozen=True)
class ModelFolder:
    path: Path  # of the YAML file
    document: dict[Any, Any]

    @property
    def task(self) -> str | None:
        return self._get("task_type", str)

    @property
    def model(self) -> Path:
        name = self._get("session.model_path", str)
        if name is None:
            raise self._error("session.model_path", "the model's file")
        if found := self._file(name):
            return found
        raise Error(f"{self.path} names the model {name}, which is neither there nor in {self.path.parent / 'model'}")

    @property
    def artifacts(self) -> Path:
        """Always within the folder. Those of TI's own tools are left alone, since they cannot be made again here."""
        name = Path((self._get("session.artifacts_folder", str) or "").replace("\0", "")).name
        folder = self.path.parent / (name if name not in ("", "..") else "artifacts")
        manifest = folder / "onnxrtMetaData.txt"
        ours = manifest.is_file() and b"tidlEpFormat=" in manifest.read_bytes()
        free = not os.path.isdir(folder) or {path.name for path in folder.iterdir()} <= {"tempDir"}  # noqa: PTH112
        return folder if self.path.name == PARAMETERS and (ours or free) else Path(f"{self.model}.tidl")

    def options(self) -> dict[str, str]:
        given = self._get("session.runtime_options", dict) or {}
        options = {}
        for key, value in given.items():
            for name, item in value.items() if isinstance(value, dict) else [(None, value)]:
                whole = f"{key}" if name is None else f"{key}:{name}"
                if item is not None and whole not in _PLACES:
                    options[whole] = self._option_text(whole, item)
        if name := options.get(PROTOTXT_OPTION):
            options[PROTOTXT_OPTION] = str(self._file(name) or name)
        if name := options.pop(RANGES_OPTION, None):
            if found := self._file(name):
                options[RANGES_OPTION] = str(found)
            else:  # the compiler would write it
                log.warning("%s names the ranges %s, which are not there; they are calibrated instead", self.path, name)
        return options

    def preprocessing(self) -> Preprocessing:
        inputs = model_inputs(read_model(self.model, weights=False))
        mean, scale = (
            self._numbers(f"session.input_{key}") or self._numbers(f"preprocess.{key}") for key in ("mean", "scale")
        )
        # In a zoo's configuration it asks for them to be put into the model, which then takes integers.
        in_model = self.path.name == PARAMETERS or any(target.dtype.kind in "iu" for target in inputs)
        if self._get("session.input_optimization", bool) and in_model:
            mean = scale = None
        resize, crop = self._size("preprocess.resize"), self._size("preprocess.crop")
        padding = self._get("preprocess.resize_with_pad", bool | list)
        padded, *corner = padding if isinstance(padding, list) and padding else [padding]
        rule: dict[str, Any] = {"resize_to": resize if crop and resize != crop else None, "size": crop or resize}
        if padded:
            rule["resize"] = "pad" if corner == ["corner"] else "pad-centre"
            rule["pad_value"] = self._grey("preprocess.pad_color")
        elif isinstance(self._get("preprocess.resize", object), int):  # the shorter side
            rule["resize"] = "crop"
        if any(target.intake for target in inputs):  # the model prepares a camera's frames itself
            return Preprocessing(resize=rule.get("resize", "stretch"))
        if len(inputs) == 1 and len(inputs[0].shape or ()) == 4 and rule["size"]:
            _, _, height, width = image_axes(inputs[0])
            if (width or rule["size"][0], height or rule["size"][1]) != rule["size"]:
                raise self._error(f"preprocess.{'crop' if crop else 'resize'}", f"the height and width of {inputs[0]}")
        bgr = bool(self._get("preprocess.reverse_channels", bool))
        return Preprocessing(mean or (0,), scale or (1,), bgr, **rule)

    def _file(self, name: str) -> Path | None:
        """A folder that has been copied may still have the paths of its first home."""
        folder = self.path.parent
        places = folder / "model" / Path(name).name, folder / name, folder / Path(name).name
        return next((path for path in places if os.path.isfile(path)), None)  # noqa: PTH113 (never raises)

    def _option_text(self, key: str, value: object) -> str:
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str | int | float) for item in items):
            raise Error(f"{self.path}: the option {key} must be a number, a text or a list of those")
        return ",".join(map(str, items))

    def _numbers(self, key: str) -> tuple[float, ...] | None:
        value = self._get(key, object)
        try:
            # For YAML 1.1, 1e-3 is text.
            numbers = tuple(map(float, value if isinstance(value, list) else [] if value is None else [value]))
        except (TypeError, ValueError, OverflowError):
            numbers = (math.nan,)
        if not all(map(math.isfinite, numbers)):
            raise self._error(key, "a number, or one for each channel")
        return numbers or None

    def _grey(self, key: str) -> int:
        colour = self._numbers(key) or (0,)
        if not 0 <= min(colour) <= max(colour) <= 255:
            raise self._error(key, "from 0 to 255")
        grey = round(sum(colour) / len(colour))
        if len(set(colour)) > 1:
            log.warning("%s: %s is not a grey, so images are padded with its mean, %d", self.path, key, grey)
        return grey

    def _size(self, key: str) -> Size | None:
        value = self._get(key, object)
        sides = value if isinstance(value, list) else [value, value]
        if value is None:
            return None
        if len(sides) != 2 or not all(type(side) is int and 0 < side < 1 << 30 for side in sides):
            raise self._error(key, "a whole number, or [height, width]")
        return sides[1], sides[0]

    def _get(self, key: str, kind: Any) -> Any:
        value = self._value(key)
        if value is not None and not isinstance(value, kind):
            words = {str: "a text", dict: "a mapping"}
            raise self._error(key, words.get(kind, "true or false"))
        return value

    def _value(self, key: str) -> Any:
        section, _, name = key.rpartition(".")
        return ((self._get(section, dict) or {}) if section else self.document).get(name)

    def _error(self, key: str, expected: str) -> Error:
        return Error(f"{self.path}: {key} must be {expected}, but is {reprlib.repr(self._value(key))}")


def model_folder(path: Path) -> ModelFolder | None:
    """None if the path is neither a folder nor a YAML file."""
    if path.is_dir():
        if not (path / PARAMETERS).is_file():
            raise Error(f"{path} is a folder without {PARAMETERS}; name a model's file, or one of TI's model folders")
        path /= PARAMETERS
    elif path.suffix.lower() not in (".yaml", ".yml"):
        return None
    if len(text := read_text(path)) > _MAX_CHARACTERS:
        raise Error(f"{path} is larger than {_MAX_CHARACTERS >> 20} MB, the limit for a model's description")
    try:
        document = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, TypeError, AttributeError) as error:
        # The built-in ones come from values that do not fit their tags.
        raise Error(f"{path} is not valid YAML: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get("session"), dict):
        raise Error(f"{path} has no section 'session', so it does not describe one of TI's models")
    return ModelFolder(path, document)


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    """Also reads the tuples that `yaml.dump` writes."""


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", yaml.SafeLoader.construct_sequence)

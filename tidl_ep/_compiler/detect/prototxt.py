"""The schema of TI's TIDLMetaArch, and errors that name a field and its line."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from google.protobuf import text_format

from ... import _files
from ..._engine import Error
from ..._protobuf import Place, lines_of_values, message_class

OPTION = "object_detection:meta_layers_names_list"
MAX_CHARACTERS = 1 << 20
LARGEST_NUMBER = 1e9

_CODINGS = (
    "CORNER CENTER_SIZE CORNER_SIZE CENTER_SIZE_EXP CENTER_SIZE_YXHW CODE_TYPE_YOLO_V5 CODE_TYPE_YOLO_X CODE_TYPE_3DOD "
    "CODE_TYPE_DIST2BBOX CODE_TYPE_CENTERNET CODE_TYPE_FAST_BEV CODE_TYPE_RTMDET CODE_TYPE_BEVFORMER"
)
_ENUMS = {
    "Coding": {name: number for number, name in enumerate(_CODINGS.split(), 1)},
    "Converter": {"IDENTITY": 0, "SIGMOID": 1, "SOFTMAX": 2},
    "Layout": {"SEPARATED": 0, "INTERLEAVED": 1},
    "NmsType": {"UPRIGHT_BOX_OVERLAP_NMS": 0, "ROTATED_BOX_OVERLAP_NMS": 1, "CIRCULAR_BOX_DIST_NMS": 2},
}


def _all(kind: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


_DETECTOR = {
    **_all("string", "name framework"),
    **_all("uint32", "in_width in_height"),
    "output": "repeated string",
    "detection_output_param": "Output",
}
_TWO_HEADS = {**_DETECTOR, **_all("repeated string", "box_input class_input"), "score_converter": "Converter = SOFTMAX"}
_MESSAGES = {
    "MetaArch": {
        "name": "string",
        "caffe_ssd": "repeated Ssd",
        "tidl_yolo": "repeated Yolo",
        "tidl_retinanet": "repeated RetinaNet",
    },
    "Ssd": {**_TWO_HEADS, "prior_box_param": "repeated Prior", "data_layout": "Layout", "head_param": "repeated Head"},
    "Head": {"input": "string"},
    "Prior": {
        **_all("repeated float", "min_size max_size aspect_ratio variance"),
        **_all("uint32", "img_size img_h img_w num_keypoint"),
        **_all("float", "step step_h step_w"),
        **{"flip": "bool = true", "clip": "bool", "offset": "float = 0.5"},
    },
    "Yolo": {**_DETECTOR, "yolo_param": "repeated YoloHead"},
    "YoloHead": {"input": "string", **_all("repeated float", "anchor_width anchor_height")},
    "RetinaNet": {
        **_TWO_HEADS,
        **_all("float = 10", "x_scale y_scale"),
        **_all("float = 5", "width_scale height_scale"),
        **_all("float", "x_offset y_offset"),
        **{"anchorbox_order": "uint32", "anchor_param": "Octaves"},
    },
    "Octaves": {"aspect_ratio": "repeated float", "octave_base_scale": "float", "scales_per_octave": "uint32"},
    "Output": {
        **_all("uint32", "num_classes num_keypoint sub_code_type"),
        **_all("int32", "background_label_id keep_top_k"),
        **_all("float", "confidence_threshold visualize_threshold"),
        **_all("bool", "share_location variance_encoded_in_target visualize keypoint_confidence"),
        **{"nms_param": "Nms", "code_type": "Coding", "save_file": "string"},
        **{"save_output_param": "Saving", "camera_intrinsic_params": "Camera"},
    },
    "Nms": {
        **_all("int32", "top_k top_k_all_class"),
        "nms_threshold": "float = 0.3",
        "eta": "float = 1",
        "nms_type": "NmsType",
    },
    "Saving": {
        **_all(
            "string", "output_directory output_name_prefix output_format label_map_file name_size_file resize_param"
        ),
        "num_test_image": "uint32",
    },
    "Camera": _all("float", "fx fy px py"),
}


@dataclass(frozen=True)
class Field:
    path: Path
    line: int
    name: str

    def says(self, finding: str) -> str:
        return f"{self.path}, line {self.line}: {self.name} {finding}"

    def error(self, fault: str) -> Error:
        return Error(self.says(fault))


@dataclass(frozen=True)
class Block:
    values: Any
    path: Path
    lines: Mapping[Place, int]
    place: Place = ()

    def field(self, name: str, index: int = 0) -> Field:
        """One that is left out has the line of the nearest block around it."""
        place = (*self.place, name, index)
        line = next((self.lines[place[:end]] for end in range(len(place), 0, -2) if place[:end] in self.lines), 1)
        return Field(self.path, line, name)

    def has(self, name: str) -> bool:
        return (*self.place, name, 0) in self.lines

    def require(self, *names: str) -> None:
        for name in names:
            if not self.has(name):
                raise self.field(name).error("is missing from this block")

    def block(self, name: str) -> Self:
        return replace(self, values=getattr(self.values, name), place=(*self.place, name, 0))

    def blocks(self, name: str) -> list[Self]:
        return [replace(self, values=v, place=(*self.place, name, i)) for i, v in enumerate(getattr(self.values, name))]

    def choice(self, name: str) -> str:
        return str(
            self.values.DESCRIPTOR.fields_by_name[name].enum_type.values_by_number[getattr(self.values, name)].name
        )

    def number(self, name: str, low: float = 1 / LARGEST_NUMBER, high: float = LARGEST_NUMBER) -> Any:
        return self._checked(getattr(self.values, name), name, 0, low, high)

    def numbers(self, name: str) -> list[float]:
        """All positive."""
        given = enumerate(getattr(self.values, name))
        return [self._checked(value, name, index, 1 / LARGEST_NUMBER, LARGEST_NUMBER) for index, value in given]

    def _checked(self, value: float, name: str, index: int, low: float, high: float) -> float:
        if math.isnan(value) or not low <= value <= high:
            self.require(name)
            wanted = f"positive and at most {high:.0f}" if 0 < low < 1 else f"from {low:.0f} to {high:.0f}"
            raise self.field(name, index).error(f"is {value:g}, but must be {wanted}")
        return value


def read_prototxt(path: Path) -> Block:
    try:
        text = _files.read_text(path)
    except _files.Error as error:
        raise Error(f"{OPTION} takes a detector's prototxt: {error}") from error
    if len(text) > MAX_CHARACTERS:
        raise Error(f"{path} has more than {MAX_CHARACTERS} characters, the limit for a detector's prototxt")
    try:
        values = text_format.Parse(text, _root_class()())
    except text_format.ParseError as error:
        fault = re.sub(r"(?s)^\d+(:\d+)? : ('.*': )?", "", str(error))[:200]
        raise Error(f"{path}, line {error.GetLine() or 1}: {fault}") from None
    return Block(values, path, lines_of_values(text))


@cache
def _root_class() -> Any:
    return message_class("MetaArch", _MESSAGES, _ENUMS)

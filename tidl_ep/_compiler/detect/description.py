"""What a prototxt and the object_detection options ask for, checked as far as that needs no model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..options import Options
from .prototxt import LARGEST_NUMBER, OPTION, Block, Field, read_prototxt

Pair = tuple[float, float]  # x, then y

MOST_ANCHORS = 256  # of one head
MOST_CLASSES = 1 << 16
MOST_ROWS = 1 << 20

_FAMILIES = {"caffe_ssd": (3, 8), "tidl_yolo": (4, 6), "tidl_retinanet": (5,)}  # with their values of meta_arch_type
_PRIOR_CODINGS = {"CENTER_SIZE": "centre_size", "CENTER_SIZE_YXHW": "centre_size"}
_CODINGS = {
    "caffe_ssd": {**_PRIOR_CODINGS, "CODE_TYPE_DIST2BBOX": "distance_bins"},
    "tidl_yolo": {"CENTER_SIZE_EXP": "yolo_v3", "CODE_TYPE_YOLO_V5": "yolo_v5", "CODE_TYPE_YOLO_X": "yolo_x"},
    "tidl_retinanet": _PRIOR_CODINGS,
}


class NotObeyedError(Exception):
    """The prototxt is sound, but asks for what the engine lacks. The model keeps its own tail."""


class Name(NamedTuple):
    tensor: str
    field: Field


class Size(NamedTuple):
    pixels: Pair
    fields: tuple[Field, Field]


@dataclass(frozen=True)
class Head:
    boxes: Name
    classes: Name  # for YOLO the same tensor
    sizes: list[Size]  # one for each anchor
    offset: Pair
    placed_by: tuple[Field, Field]  # what decides where a cell's centre is
    scaled_by: tuple[Field, ...]  # what decides how far each of the four values moves a box
    step: Pair | None = None  # otherwise the input's size over the grid's
    variances: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    in_strides: bool = False  # the sizes are multiples of the stride


@dataclass(frozen=True)
class Description:
    block: Block
    family: str
    image: Pair
    heads: list[Head]
    outputs: list[Name]
    settings: dict[str, Any]  # attributes of the layer "detect"

    @property
    def output_block(self) -> Block:
        return self.block.block("detection_output_param")

    @property
    def is_interleaved(self) -> bool:
        return self.family == "caffe_ssd" and self.block.choice("data_layout") == "INTERLEAVED"

    @property
    def has_y_first(self) -> bool:
        return self.output_block.choice("code_type") == "CENTER_SIZE_YXHW"


def describe(options: Options, warn: Callable[[str], None]) -> Description | None:
    """None if the options ask for nothing. Raises NotObeyedError, or the engine's Error."""
    path, kind = options.object_detection_meta_layers_names_list, options.object_detection_meta_arch_type
    if path is None:
        if any(value is not None for value in (kind, *_overrides(options).values())):
            raise NotObeyedError(f"{OPTION} names no prototxt")
        return None
    if kind is not None and not any(kind in kinds for kinds in _FAMILIES.values()):
        raise NotObeyedError(f"the engine has no decoding for object_detection:meta_arch_type {kind}")
    if options.object_detection_nms_type:
        raise NotObeyedError("the engine has only object_detection:nms_type 0")

    root = read_prototxt(Path(path))
    found = [(family, index, block) for family in _FAMILIES for index, block in enumerate(root.blocks(family))]
    if not found:
        raise root.field("the file").error(f"is empty, or has none of the blocks {', '.join(_FAMILIES)}")
    if len(found) > 1:
        raise NotObeyedError(root.field(*found[1][:2]).says("is a second detector, and the engine takes only one"))
    family, _, block = found[0]
    if kind is not None and kind not in _FAMILIES[family]:
        warn(root.field(family).says(f"is obeyed, although object_detection:meta_arch_type is {kind}"))

    settings = _settings(block, family, options)
    image = block.number("in_width", 1), block.number("in_height", 1)
    if family == "tidl_yolo":
        heads = list(_yolo_heads(block, image))
    elif settings["coding"] == "distance_bins":
        heads = list(_anchor_free_heads(block))
    else:
        heads = list(_ssd_heads(block, image) if family == "caffe_ssd" else _retinanet_heads(block))
    return Description(block, family, image, heads, _names(block, "output"), settings)


def _overrides(options: Options) -> dict[str, Any]:
    return {
        "score_threshold": options.object_detection_confidence_threshold,
        "iou_threshold": options.object_detection_nms_threshold,
        "top_k": options.object_detection_top_k,
        "rows": options.object_detection_keep_top_k,
    }


def _settings(block: Block, family: str, options: Options) -> dict[str, Any]:
    block.require("detection_output_param")
    output = block.block("detection_output_param")
    nms = output.block("nms_param")
    output.require("code_type")
    converter = "SIGMOID" if family == "tidl_yolo" else block.choice("score_converter")
    lacking = [
        (output.choice("code_type") not in _CODINGS[family], output, "code_type"),
        (converter == "IDENTITY", block, "score_converter"),
        (options.object_detection_nms_type is None and nms.values.nms_type, nms, "nms_type"),
        *((getattr(output.values, name), output, name) for name in ("num_keypoint", "sub_code_type")),
    ]
    priors = block.blocks("prior_box_param") if family == "caffe_ssd" else []
    for is_lacking, owner, name in lacking + [(prior.values.num_keypoint, prior, "num_keypoint") for prior in priors]:
        if is_lacking:
            raise NotObeyedError(owner.field(name).says(f"has a value that the engine lacks for {family}"))

    def limit(name: str) -> int:
        count = nms.number(name, -1, 2**31 - 1)
        return count if count > 0 else int(LARGEST_NUMBER)

    classes = output.number("num_classes", 1, MOST_CLASSES)
    given = {name: value for name, value in _overrides(options).items() if value is not None}
    return {
        "coding": _CODINGS[family][output.choice("code_type")],
        "scores": converter.lower(),
        "classes": classes,
        "background": output.number("background_label_id", -1, classes - 1),
        "score_threshold": output.number("confidence_threshold", 0, 1),
        "iou_threshold": nms.number("nms_threshold", 0, 1),
        "eta": nms.number("eta", high=1),
        "top_k": limit("top_k"),
        "top_k_all_classes": limit("top_k_all_class"),
        "rows": given.get("rows") or output.number("keep_top_k", 1, MOST_ROWS),
    } | given


def _names(block: Block, name: str) -> list[Name]:
    return [Name(tensor, block.field(name, index)) for index, tensor in enumerate(getattr(block.values, name))]


def _require_as_many(block: Block, name: str, other: str) -> None:
    block.require(other, name)
    count, wanted = (len(getattr(block.values, field)) for field in (name, other))
    if count != wanted:
        raise block.field(name, count - 1).error(f"is given {count} times, but {other} {wanted} times")


def _require_few(count: int, field: Field) -> None:
    if count > MOST_ANCHORS:
        raise field.error(f"makes {count} anchors for one head; the limit is {MOST_ANCHORS}")


def _tensor_pairs(block: Block) -> list[tuple[Name, Name]]:
    _require_as_many(block, "class_input", "box_input")
    return list(zip(_names(block, "box_input"), _names(block, "class_input"), strict=True))


def _image_fields(block: Block) -> tuple[Field, Field]:
    return block.field("in_width"), block.field("in_height")


def _coding_fields(block: Block) -> tuple[Field, ...]:
    return (block.block("detection_output_param").field("code_type"),) * 4


def _yolo_heads(block: Block, image: Pair) -> Iterator[Head]:
    block.require("yolo_param")
    for head in block.blocks("yolo_param"):
        head.require("input")
        _require_as_many(head, "anchor_height", "anchor_width")
        _require_few(len(head.values.anchor_width), head.field("anchor_width"))
        sizes = []
        for index, given in enumerate(zip(head.numbers("anchor_width"), head.numbers("anchor_height"), strict=True)):
            width, height = (size if size > 1 else size * whole for size, whole in zip(given, image, strict=True))
            sizes.append(Size((width, height), (head.field("anchor_width", index), head.field("anchor_height", index))))
        name = Name(head.values.input, head.field("input"))
        yield Head(name, name, sizes, (0, 0), _image_fields(block), _coding_fields(block))


def _anchor_free_heads(block: Block) -> Iterator[Head]:
    fields = _image_fields(block)
    for boxes, classes in _tensor_pairs(block):
        yield Head(boxes, classes, [Size((1, 1), fields)], (0.5, 0.5), fields, _coding_fields(block))


def _ssd_heads(block: Block, image: Pair) -> Iterator[Head]:
    pairs = _tensor_pairs(block)
    _require_as_many(block, "prior_box_param", "box_input")
    for (boxes, classes), prior in zip(pairs, block.blocks("prior_box_param"), strict=True):
        steps = ("step", "step") if prior.has("step") or not prior.has("step_w") else ("step_w", "step_h")
        # Priors are given for an image of their own, which is the input unless they say otherwise.
        sides = ("img_size", "img_size") if prior.has("img_size") else ("img_w", "img_h")
        x, y = (
            whole / prior.number(side, 1) if prior.has(side) else 1 for side, whole in zip(sides, image, strict=True)
        )
        sizes = [Size((width * x, height * y), (field, field)) for width, height, field in _ssd_sizes(prior)]
        variances = tuple(prior.numbers("variance")) or (1.0,) * 4
        if len(variances) != 4:
            raise prior.field("variance").error(f"is given {len(variances)} times, but must be four times or never")
        placed_by = [Field(prior.path, prior.field(step).line, f"{step} or offset") for step in steps]
        offset, scaled_by = prior.number("offset", -1, 1), tuple(prior.field("variance", index) for index in range(4))
        step = prior.number(steps[0]) * x, prior.number(steps[1]) * y
        yield Head(boxes, classes, sizes, (offset, offset), (placed_by[0], placed_by[1]), scaled_by, step, variances)


def _ssd_sizes(prior: Block) -> Iterator[tuple[float, float, Field]]:
    prior.require("min_size")
    if prior.has("max_size"):
        _require_as_many(prior, "max_size", "min_size")
    smallest, largest, given = map(prior.numbers, ("min_size", "max_size", "aspect_ratio"))
    _require_few(len(smallest) * (1 + len(given)), prior.field("min_size"))
    ratios: dict[float, Field] = {}
    for index, ratio in enumerate(given):
        if not any(math.isclose(ratio, known, abs_tol=1e-6) for known in (1, *ratios)):
            ratios |= dict.fromkeys([ratio, 1 / ratio][: 1 + prior.values.flip], prior.field("aspect_ratio", index))
    for index, side in enumerate(smallest):
        yield side, side, prior.field("min_size", index)
        if largest:
            mean = math.sqrt(side * largest[index])
            yield mean, mean, prior.field("max_size", index)
        yield from ((side * math.sqrt(ratio), side / math.sqrt(ratio), field) for ratio, field in ratios.items())


def _retinanet_heads(block: Block) -> Iterator[Head]:
    block.require("anchor_param")
    octaves = block.block("anchor_param")
    octaves.require("aspect_ratio")
    roots = list(map(math.sqrt, octaves.numbers("aspect_ratio")))
    base, count = octaves.number("octave_base_scale"), octaves.number("scales_per_octave", 1)
    _require_few(count * len(roots), octaves.field("scales_per_octave"))
    scales = [base * 2 ** (index / count) for index in range(count)]
    if block.values.anchorbox_order:
        shapes = [(scale * root, scale / root) for scale in scales for root in roots]
    else:
        shapes = [(scale / root, scale * root) for root in roots for scale in scales]
    field = Field(block.path, block.field("anchor_param").line, "anchor_param or anchorbox_order")
    names = ("x_scale", "y_scale", "width_scale", "height_scale")
    for boxes, classes in _tensor_pairs(block):
        yield Head(
            boxes,
            classes,
            [Size(shape, (field, field)) for shape in shapes],
            offset=(block.number("x_offset", -1, 1), block.number("y_offset", -1, 1)),
            placed_by=(block.field("x_offset"), block.field("y_offset")),
            scaled_by=tuple(map(block.field, names)),
            variances=tuple(1 / block.number(name) for name in names),
            in_strides=True,
        )

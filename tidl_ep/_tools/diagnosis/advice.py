"""Finds options that win back lost accuracy. Nothing is advised that has not been compiled and measured."""

import logging
import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._compiler.options import Options
from ..._data.frames import Frame
from ..._files import Error
from ..sessions import FilePath, Runtime
from ..workflow import compile_frames
from .probe import LayerError

log = logging.getLogger(__name__)

_WIDE_TENSORS = "advanced_options:output_feature_16bit_names_list"
_RANGES_FILE = "advanced_options:quant_params_proto_path"
_ACCURATE_DEFAULTS = {
    "accuracy_level": "1",
    "advanced_options:quantization_scale_type": "4",
    "advanced_options:mixed_precision_factor": "-1",
}
_WORTHWHILE_DB = 2.0
_MUCH_CLIPPED = 0.002
_NOISE_TO_REMOVE = 0.8
_MAX_LIST_CHARACTERS = 4000  # ONNX Runtime refuses long option values


@dataclass(frozen=True)
class Remedy:
    description: str
    options: dict[str, str]  # to add to those of the compilation
    flags: str  # the same for `tidl-ep compile`
    db_before: float  # of the worst output, on the frames that the trial was not calibrated on
    db_after: float


def try_remedies(
    model: FilePath,
    options: Mapping[str, str],
    layers: Sequence[LayerError],
    frames: Sequence[Frame],
    current: FilePath,
    target_db: float,
    runtime: Runtime,
    worst_db: Callable[[FilePath, Sequence[Frame]], float],
) -> list[Remedy]:
    """From the cheapest at run time to the dearest, until one reaches the target. Each is better than the last."""
    held_out = frames[1::4] if len(frames) > 2 else frames
    calibration = [frame for frame in frames if frame not in held_out] or frames
    before = best = worst_db(current, held_out)
    remedies = []
    for description, changes in _candidates(options, layers):
        log.info("trying: %s", description)
        with tempfile.TemporaryDirectory() as scratch:
            aside = {"advanced_options:log_file_name": f"{scratch}/log.txt", _RANGES_FILE: ""}
            try:
                compile_frames(model, calibration, Path(scratch), {**options, **changes, **aside}, runtime)
                after = worst_db(scratch, held_out)
            except Error as error:  # the comparison itself is still worth having
                log.warning("that trial failed: %s", error)
                continue
        if after >= best + _WORTHWHILE_DB or before < target_db <= after:
            flags = shlex.join(word for key, value in changes.items() for word in ("--option", f"{key}={value}"))
            remedies.append(Remedy(description, changes, flags, before, best := after))
            if after >= target_db:
                break
    return remedies


def _candidates(options: Mapping[str, str], layers: Sequence[LayerError]) -> Iterator[tuple[str, dict[str, str]]]:
    parsed = Options.parse(options)
    base = {_RANGES_FILE: ""} if parsed.quant_params_proto_path else {}
    if max((layer.clipped for layer in layers), default=0) > _MUCH_CLIPPED:
        yield "calibrate on frames like these, which exceed the calibrated ranges", base
    weakened = {
        key: default
        for key, default in _ACCURATE_DEFAULTS.items()
        if key in options and Options.parse({key: options[key]}) != Options.parse({key: default})
    }
    if parsed.weight_bits is not None and parsed.weight_bits < parsed.tensor_bits:
        weakened["advanced_options:weight_bits"] = ""
    base = base | weakened
    if weakened:
        yield "return to the default quantization", base
    if parsed.tensor_bits == 8:
        if names := noisiest_tensors(layers):
            listed = ",".join(dict.fromkeys([*parsed.output_feature_16bit_names_list, *names]))
            yield "give the noisiest layers 16 bits", base | {_WIDE_TENSORS: listed}
        yield "use 16 bits throughout", base | {"tensor_bits": "16"}


def noisiest_tensors(layers: Sequence[LayerError]) -> list[str]:
    """What the layers that make most of the noise read and write; never more than a quarter of the layers."""
    ranked = sorted(layers, key=lambda layer: layer.own_db)
    noises = [10 ** (-layer.own_db / 10) for layer in ranked]
    names: list[str] = []
    for index, layer in enumerate(ranked[: max(2, len(ranked) // 4)]):
        more = [name for name in (*layer.reads, layer.tensor) if "," not in name and name == name.strip(" @")]
        if sum(noises[:index]) >= _NOISE_TO_REMOVE * sum(noises) or len(",".join(names + more)) > _MAX_LIST_CHARACTERS:
            break
        names += more
    return names

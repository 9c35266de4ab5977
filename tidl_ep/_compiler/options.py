"""A typed view of the provider options. Defaults, checks and meanings are in csrc/runtime/option_table.cc."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .. import _engine
from .._files import Error, read_text


@dataclass(frozen=True)
class Options:
    """Each field is an option's key without `advanced_options:`, and with `_` for any other colon. None is unset."""

    artifacts_folder: str | None
    debug_level: int
    trace_folder: str | None
    log_file_name: str | None
    on_out_of_range: str

    tensor_bits: int
    target_db: float | None
    target_cpu: str | None
    accuracy_level: int
    activation_clipping: bool
    weight_clipping: bool
    bias_calibration: bool
    channel_wise_quantization: bool
    calibration_frames: int
    quantization_scale_type: int
    weight_bits: int | None
    output_feature_16bit_names_list: tuple[str, ...]
    params_16bit_names_list: tuple[str, ...]
    mixed_precision_factor: float
    prequantized_model: bool
    quant_params_proto_path: str | None

    max_num_subgraphs: int | None
    max_num_subgraph_nodes: int | None
    deny_list_layer_type: tuple[str, ...]  # with those of its older spelling, deny_list
    deny_list_layer_name: tuple[str, ...]
    allow_list_layer_name: tuple[str, ...]

    object_detection_meta_layers_names_list: str | None
    object_detection_meta_arch_type: int | None
    object_detection_confidence_threshold: float | None
    object_detection_nms_threshold: float | None
    object_detection_top_k: int | None
    object_detection_keep_top_k: int | None
    object_detection_nms_type: int | None
    object_detection_on_mismatch: str

    warnings: tuple[str, ...]  # of unknown keys, for one

    @classmethod
    def parse(cls, given: Mapping[str, object] | None = None) -> Self:
        """Read a dictionary of provider options. A bad value raises `_engine.Error`."""
        values, warnings = _engine.parse_options(
            {key: str(value) for key, value in (given or {}).items()}, _names_in_file
        )
        values["deny_list:layer_type"] += values.pop("deny_list")
        fields: dict[str, Any] = {
            key.removeprefix("advanced_options:").replace(":", "_"): tuple(value) if isinstance(value, list) else value
            for key, value in values.items()
        }
        return cls(**fields, warnings=tuple(warnings))


def _names_in_file(key: str, path: str) -> list[str]:
    try:
        lines = read_text(Path(path)).split("\n")
    except Error as error:
        raise _engine.Error(f"option '{key}' takes its names from a file: {error}") from error
    return [name for line in lines if (name := line.strip(" \t"))]

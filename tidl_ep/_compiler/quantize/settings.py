"""What the provider options ask of the quantizer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..cpus import DEFAULT_FAMILIES, cpu_named
from ..options import Options
from .range_file import RangeFile

FLOOR_DB = 20.0


@dataclass(frozen=True)
class Settings:
    bits: int = 8
    weight_bits: int | None = None  # None leaves each layer's width to the quantizer
    search_ranges: bool = True  # otherwise minimum and maximum
    channel_ranges: bool = True
    symmetric: bool = False
    power_of_two: bool = False
    compensate_rounding: bool = True
    correct_bias: bool = True
    promote: bool = True  # whether the quantizer may widen tensors of its own accord
    target_db: float | None = None  # None is the floor
    families: tuple[str, ...] = DEFAULT_FAMILIES  # whose kernels' costs are weighed
    time_factor: float | None = None  # the run time that promotion may reach, relative to 8 bits
    wide_outputs: tuple[str, ...] = ()
    wide_weights: tuple[str, ...] = ()
    range_file: RangeFile | None = None

    @property
    def quantizes(self) -> bool:
        return self.bits < 32

    @property
    def wanted_db(self) -> float:
        return FLOOR_DB if self.target_db is None else self.target_db

    @property
    def tolerable_noise(self) -> float:
        return 10 ** (-self.wanted_db / 10)

    @classmethod
    def from_options(cls, options: Options) -> Self:
        """Use one result for all subgraphs of a model, since they share the range file."""

        def enabled(switch: bool) -> bool:
            return switch if options.accuracy_level == 9 else options.accuracy_level != 0

        symmetric = options.quantization_scale_type in (0, 1)
        factor, path = options.mixed_precision_factor, options.quant_params_proto_path
        return cls(
            bits=options.tensor_bits,
            weight_bits=options.weight_bits,
            search_ranges=enabled(options.activation_clipping),
            channel_ranges=enabled(options.channel_wise_quantization) and not symmetric,
            symmetric=symmetric,
            power_of_two=options.quantization_scale_type == 1,
            compensate_rounding=enabled(options.weight_clipping),
            correct_bias=enabled(options.bias_calibration),
            promote=factor > 1 or (factor != 1 and options.accuracy_level != 0),
            target_db=options.target_db,
            families=(cpu_named(options.target_cpu).family,) if options.target_cpu else DEFAULT_FAMILIES,
            time_factor=factor if factor > 1 else None,
            wide_outputs=options.output_feature_16bit_names_list,
            wide_weights=options.params_16bit_names_list,
            range_file=RangeFile(Path(path)) if path else None,
        )

"""What a compilation tells the user about its accuracy."""

from collections.abc import Iterator, Sequence

from ..quantize import Quantizer, Settings
from ..quantize.settings import FLOOR_DB
from .accuracy import Accuracy, Figure
from .symmetry import symmetric_loss_db

NOTABLE_LOSS_DB = 3.0
AMPLE_DB = 35.0  # above this, a few decibels change no score
MOST_DOUBTS = 8


def summary(accuracy: Accuracy) -> Iterator[str]:
    frames = f"with {accuracy.held_out} frames held out" if accuracy.held_out else "on calibration frames"
    for figure in accuracy.outputs:
        worst = accuracy.worst_part(figure)
        part = f"; its worst part, '{worst.part}', has {_amount(worst)}" if worst else ""
        yield f"{_reached(figure)}, {frames}{part}"
    if accuracy.score is not None:
        yield f"the score is {accuracy.score:g}, and {accuracy.float_score:g} in float"
    if accuracy.time_factor != 1 or (accuracy.figures and accuracy.target_db not in (0, FLOOR_DB)):
        yield f"the accuracy target takes {accuracy.time_factor:.2f} times the modelled time of the default choice"


def doubts(quantizers: Sequence[Quantizer]) -> list[str]:
    found = [(doubt, quantizer.settings.promote) for quantizer in quantizers for doubt in quantizer.storage.doubts]
    lines = [
        f"'{doubt.tensor.onnx_name or doubt.tensor.name}' {doubt.finding}, so its range is unknown. "
        + ("The layers behind it are kept wide, which is slower" if widened else "It may be clipped")
        + f"; {doubt.remedy}"
        for doubt, widened in found[:MOST_DOUBTS]
    ]
    return lines + [f"the ranges of {len(found) - MOST_DOUBTS} more tensors are unknown"] * (len(found) > MOST_DOUBTS)


def symmetric_loss(quantizers: Sequence[Quantizer], accuracy: Accuracy) -> list[str]:
    if accuracy.time_factor <= 1 and all(figure.db >= AMPLE_DB for figure in accuracy.figures):
        return []
    loss = max((symmetric_loss_db(quantizer) for quantizer in quantizers if quantizer.settings.symmetric), default=0.0)
    if loss < NOTABLE_LOSS_DB:
        return []
    return [
        f"advanced_options:quantization_scale_type 0 or 1 costs this model about {loss:.0f} dB, or the time to make up "
        "for that. It suits TI's hardware and gains nothing here; leave it unset"
    ]


def missed_target(
    quantizers: Sequence[Quantizer], settings: Settings, accuracy: Accuracy, max_loss: float | None
) -> list[str]:
    remedy, goal = _remedy(quantizers, settings), "floor" if settings.target_db is None else "target"
    worst: dict[str, Figure] = {}
    for figure in sorted(accuracy.figures, key=lambda figure: -figure.db):
        worst |= {figure.output: figure} if accuracy.target_db and figure.db < figure.wanted(accuracy.target_db) else {}
    lines = [
        f"{_reached(figure)}, under the {goal} of {figure.wanted(accuracy.target_db):g} dB. {remedy}"
        for figure in worst.values()
    ]
    if accuracy.score is not None and accuracy.float_score is not None and max_loss is not None:
        loss = accuracy.float_score - accuracy.score
        lines += [f"the score falls by {loss:g}, which is more than max_loss. {remedy}"] if loss > max_loss else []
    return lines


def _reached(figure: Figure) -> str:
    name = f"the part '{figure.part}' of '{figure.output}'" if figure.part else f"'{figure.output}'"
    if figure.agreement is not None:
        return f"{name} has {_amount(figure)} with float"
    return f"{name} has a signal-to-noise ratio of {_amount(figure)} against float"


def _amount(figure: Figure) -> str:
    return f"{figure.db:.1f} dB" if figure.agreement is None else f"{figure.agreement:.2%} agreement"


def _remedy(quantizers: Sequence[Quantizer], settings: Settings) -> str:
    tensors = [tensor for quantizer in quantizers for tensor in quantizer.survey.graph.tensors()]
    if not settings.promote:
        return "Leave accuracy_level and advanced_options:mixed_precision_factor unset, so that layers may be widened"
    if settings.weight_bits:
        return "Leave advanced_options:weight_bits unset"
    if settings.range_file and settings.range_file.is_read:
        return "The range file fixes the formats; leave advanced_options:quant_params_proto_path unset"
    if any(layer.prescribed_weights for quantizer in quantizers for layer in quantizer.survey.graph.layers) or any(
        t.trained_range for t in tensors
    ):
        return "The model's own formats are kept, and magnify the last bits of each sum; compile its float original"
    return "Even the finest layers do no better, so it may jump at the least change; `tidl-ep compare` shows where"

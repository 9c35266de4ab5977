"""Quantizes a model for another vendor's accelerator, as standard QDQ ONNX. Each file takes the result of those before:

prepare    folds constants, and what only scales and shifts a product's result
study      surveys the frames on the lowered graph, in which every ONNX tensor is still present
placement  which nodes are quantized, which tensors get a pair, and which of them share a format
channels   which channels can be rescaled without changing the model, and the constants that make up for it
formats    each tensor's one scale, and the channel scales that fill it best
trials     what formats cost at the outputs, which decides between them
clipping   narrower formats for the noisiest tensors, and wider ones for the quietest
weights    the integer weights and biases
pairs      the nodes that say all this in ONNX
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from threadpoolctl import threadpool_limits

from ..._engine import Error
from ..._sampling import evenly_spaced
from ..calibrate.subgraph import Feed
from ..progress import Progress
from ..target.accuracy import Figure
from .channels import Channels
from .clipping import clipped_formats
from .document import Document
from .formats import Room, choose_formats
from .judge import Judge
from .pairs import with_pairs
from .placement import place
from .prepare import prepared
from .profiles import Profile
from .study import Study
from .trials import Trials
from .weights import fit_products

JUDGED_FRAMES = 8
LESS_ROOM_TOLL = 1.1  # the factor by which ranges without room must gain, since other frames may lose more to it


class FloatNode(NamedTuple):
    name: str
    op_type: str
    reason: str


class Exported(NamedTuple):
    model: onnx.ModelProto
    quantized_nodes: int
    float_nodes: list[FloatNode]
    held_out: int  # frames that set neither ranges nor rounding, and on which the figures are measured
    figures: list[Figure]


# BLAS rounds differently on other thread counts, which would change the file's bytes.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
@np.errstate(all="ignore")
def export_model(
    model: onnx.ModelProto,
    feeds: Sequence[Feed],
    profile: Profile,
    keep_float: Collection[str],
    libraries: Sequence[str],
    progress: Progress,
) -> Exported:
    document = Document(prepared(model, keep_float))
    study = Study(document, feeds, libraries, progress)
    placement = place(study, keep_float)
    if not placement.pairs:
        reason = next(iter(placement.floats.values()), "it computes nothing in float32; export its float32 form")
        raise Error(f"nothing in the model can be quantized: {reason}")
    channels = Channels(study, placement)
    trials = Trials(study, channels, progress)
    offers = [choose_formats(study, placement, channels, profile, room) for room in Room]
    wholes = [
        trials.unfolded({value: formats[value] for value in placement.rounded}, units) for formats, units in offers
    ]
    formats, units = offers[
        int(np.argmin(trials.noises(wholes, JUDGED_FRAMES) * LESS_ROOM_TOLL ** np.arange(len(offers))))
    ]
    formats = clipped_formats(study, placement, channels, trials, units, formats, profile, progress)
    channels.fold(units)

    judge = Judge(model, study.held_out or evenly_spaced(study.used, JUDGED_FRAMES), libraries)
    result = with_pairs(
        document, placement, formats, fit_products(study, placement, formats, profile, progress), profile
    )
    figures = judge.figures(result)
    floats = [FloatNode(node.name, node.op_type, reason) for node, reason in placement.floats.items()]
    return Exported(result, len(placement.nodes), floats, len(study.held_out), figures)

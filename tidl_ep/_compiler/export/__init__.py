"""Quantizes a model for another vendor's accelerator, as standard QDQ ONNX. Each file takes the result of those before:

prepare    folds constants, and what only scales and shifts a product's result
study      surveys the frames on the lowered graph, in which every ONNX tensor is still present
placement  which nodes are quantized, which tensors get a pair, and which of them share a format
channels   which channels can be rescaled without changing the model, and the constants that make up for it
formats    each tensor's one scale, and the channel scales that fill it best
clipping   narrower formats, of which the judge picks the best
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
from .formats import choose_formats
from .judge import Judge
from .pairs import with_pairs
from .placement import place
from .prepare import prepared
from .profiles import Profile
from .study import Study
from .weights import fit_products

JUDGED_FRAMES = 8
CLIPPING_TOLL = 0.5  # dB that each bolder offer must gain, since other frames may lose more to it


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
    formats, units = choose_formats(study, placement, channels, profile)
    offers = [formats, *clipped_formats(study, placement, channels, units, formats, profile, progress)]
    channels.fold(units)

    judge = Judge(
        model, study.held_out + evenly_spaced(study.used, max(JUDGED_FRAMES - len(study.held_out), 1)), libraries
    )
    scores = [judge.worst_db(with_pairs(document, placement, offer, None, profile)) for offer in offers]
    formats = offers[int(np.argmax(scores - CLIPPING_TOLL * np.arange(len(offers))))]
    result = with_pairs(
        document, placement, formats, fit_products(study, placement, formats, profile, progress), profile
    )
    figures = judge.figures(result, len(study.held_out) or None)
    floats = [FloatNode(node.name, node.op_type, reason) for node, reason in placement.floats.items()]
    return Exported(result, len(placement.nodes), floats, len(study.held_out), figures)

"""Post-training quantization: from a float graph and calibration frames to a fixed-point graph."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ..ir import Graph
from .channels import trace_routes
from .editing import copy_graph
from .fitting import fit_graph
from .formats import Range
from .importance import weigh_channels
from .names import check_names
from .pins import settle_pins
from .plan import Planner
from .prototxt import Stored
from .running import Frame, distinct
from .settings import Progress, Settings
from .statistics import collect_statistics
from .storage import choose_storage, huge_tails
from .ties import tie_channels

__all__ = ["Progress", "Settings", "check_names", "quantize"]


# BLAS rounds differently on other thread counts, which would change the artifacts' bytes.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def quantize(graph: Graph, frames: list[Frame], settings: Settings, progress: Progress = lambda *_: None) -> Graph:
    """The graph is left as it is. Its inputs and outputs keep their types in the result."""
    settings = _adapted(settings, graph)
    graph, frames = copy_graph(graph), distinct(frames)
    statistics = collect_statistics(graph, frames, progress)
    routes = trace_routes(graph, max(frames, key=lambda frame: sum(array.size for array in frame)))
    settle_pins(graph, routes, statistics)
    fixed = choose_storage(graph, statistics)
    tails = huge_tails(graph, fixed, statistics)
    fixed |= tails

    # Prescribed weights cannot absorb a scale for each input channel.
    uniform = fixed if settings.symmetric else {layer.inputs[0] for layer in graph.layers if layer.pinned_weights}
    groups = tie_channels(graph, fixed, routes, uniform)
    rounded = [tensor for group in groups for tensor in group.rounded]
    stored = {t: Stored(Range(*np.array(t.trained_range)[:, None]), False) for t in rounded if t.trained_range}
    stored |= settings.range_file.read(rounded) if settings.range_file else {}
    importance = weigh_channels(graph, routes, statistics)
    formats, schemes = Planner(graph, groups, tails, stored, statistics, importance, settings).plan(frames, progress)

    result = fit_graph(graph, frames, formats, schemes, statistics, settings, progress)
    if settings.range_file:
        settings.range_file.write(graph, {t: formats[t] for t in rounded if t in formats}, settings.symmetric)
    return result


def _adapted(settings: Settings, graph: Graph) -> Settings:
    if any(tensor.trained_range for tensor in graph.tensors()):
        # The weights were trained for nearest rounding, and the frames need not be representative.
        settings = replace(settings, compensate_rounding=False, correct_bias=False)
    return replace(settings, bits=16) if graph.needs_headroom else settings

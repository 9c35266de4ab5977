"""Ties each channel to its copies, so that concatenations and slices are views and nothing is rounded twice."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...calibrate.routes import Routes
from ...graph.fixed_point import Range
from ...graph.ir import Graph, Tensor
from ...graph.queries import moved_inputs, moves_data, reals

Link = tuple[Tensor, Tensor, np.ndarray | None]


@dataclass(eq=False)
class FormatGroup:
    """Tensors that hold copies of each other's codes. They have one type, and channels of one class share a format."""

    classes: dict[Tensor, np.ndarray]  # for each member, each channel's class
    rounded: dict[Tensor, np.ndarray]  # the members that new values enter, and in which channels

    def unite(self, ranges: Mapping[Tensor, Range]) -> dict[Tensor, Range]:
        """Every member's range, from those of the members that round."""
        count = 1 + max(classes.max() for classes in self.classes.values())
        low, high = np.zeros(count), np.zeros(count)
        for tensor, mask in self.rounded.items():
            classes = self.classes[tensor][mask]
            np.minimum.at(low, classes, np.broadcast_to(ranges[tensor].low, mask.shape)[mask])
            np.maximum.at(high, classes, np.broadcast_to(ranges[tensor].high, mask.shape)[mask])
        return {tensor: Range(low[classes], high[classes]) for tensor, classes in self.classes.items()}


def share_formats(graph: Graph, fixed: set[Tensor], routes: Routes, uniform: set[Tensor]) -> list[FormatGroup]:
    """`uniform` tensors get one format for all their channels."""
    tensors = [tensor for tensor in graph.tensors() if tensor in fixed]
    if not tensors:
        return []
    rounded = {tensor: np.ones(tensor.channels or 1, bool) for tensor in tensors}
    links: list[Link] = [(tensor, tensor, None) for tensor in tensors if tensor in uniform]
    for layer in filter(moves_data, graph.layers):
        for target in fixed.intersection(reals(layer.outputs)):
            rounded[target][:] = False
            for source in moved_inputs(layer):
                pairs = routes.get((source, target))
                if source in fixed:
                    links.append((source, target, pairs))
                else:
                    rounded[target][slice(None) if pairs is None else pairs[1]] = True

    ends = np.cumsum([len(rounded[tensor]) for tensor in tensors])
    numbers = {t: np.arange(end - len(rounded[t]), end) for t, end in zip(tensors, ends, strict=True)}
    classes = _components(int(ends[-1]), (_channel_edges(link, numbers) for link in links))
    positions = {tensor: index for index, tensor in enumerate(tensors)}
    owners = _components(len(tensors), (np.array([[positions[a]], [positions[b]]]) for a, b, _ in links))
    members: dict[int, list[Tensor]] = {}
    for tensor, owner in zip(tensors, owners, strict=True):
        members.setdefault(owner, []).append(tensor)

    groups = []
    for group in members.values():
        used = np.unique(np.concatenate([classes[numbers[tensor]] for tensor in group]))
        renumbered = {tensor: np.searchsorted(used, classes[numbers[tensor]]) for tensor in group}
        groups.append(FormatGroup(renumbered, {tensor: rounded[tensor] for tensor in group if rounded[tensor].any()}))
    return groups


def _channel_edges(link: Link, numbers: dict[Tensor, np.ndarray]) -> np.ndarray:
    source, target, pairs = link
    if pairs is not None:
        return np.array([numbers[source][pairs[0]], numbers[target][pairs[1]]])
    everything = np.r_[numbers[source], numbers[target]]
    return np.array([everything[:-1], everything[1:]])


def _components(count: int, edges: Iterable[np.ndarray]) -> np.ndarray:
    starts, ends = np.hstack([np.zeros((2, 0), int), *edges])
    return connected_components(coo_array((np.ones(len(starts), bool), (starts, ends)), (count, count)), False)[1]

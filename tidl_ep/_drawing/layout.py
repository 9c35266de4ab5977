"""Places the boxes of a graph in rows, top down. An edge that skips rows gets a lane that no box covers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

BOX_WIDTH, BOX_HEIGHT = 168, 36
_ROW_PITCH, _BOX_GAP, _LANE_WIDTH, _MARGIN = 60, 12, 12, 16

_Span = tuple[int, int]  # left and right edge


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    path: str  # in SVG's notation


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    corners: list[tuple[int, int]]  # each box's top left
    edges: list[Edge]


def lay_out(sources: Sequence[Sequence[int]]) -> Layout:
    """`sources` lists, for each box, the earlier boxes that it reads."""
    rows = _rows(sources)
    last_read = list(rows)
    members = defaultdict(list)
    for box, reads in enumerate(sources):
        members[rows[box]].append(box)
        for source in reads:
            last_read[source] = max(last_read[source], rows[box])

    centres: dict[int, int] = {}
    lanes: dict[int, int] = {}
    open_lanes: list[int] = []
    for row in sorted(members):
        open_lanes = [box for box in open_lanes if last_read[box] > row]
        taken = [(lanes[box] - _LANE_WIDTH // 2, lanes[box] + _LANE_WIDTH // 2) for box in open_lanes]
        wanted = {}
        for box in members[row]:
            above = [centres[source] for source in sources[box] if rows[source] == row - 1]
            wanted[box] = sum(above) // len(above) if above else 0
        for box in sorted(wanted, key=lambda box: (not sources[box], abs(wanted[box]))):
            centres[box] = _claim(taken, wanted[box], BOX_WIDTH + _BOX_GAP)
        for box in members[row - 1] if row else ():
            if last_read[box] > row:
                lanes[box] = _claim(taken, centres[box], _LANE_WIDTH)
                open_lanes.append(box)

    extents = [x + side * BOX_WIDTH // 2 for x in centres.values() for side in (-1, 1)] + list(lanes.values()) or [0]
    shift = _MARGIN - min(extents)
    corners = [(centres[box] + shift - BOX_WIDTH // 2, _MARGIN + row * _ROW_PITCH) for box, row in enumerate(rows)]
    edges = []
    for target, reads in enumerate(sources):
        for source in dict.fromkeys(reads):
            x, y, end = centres[source] + shift, corners[source][1] + BOX_HEIGHT, corners[target][1]
            path, gap = f"M{x} {y}", _ROW_PITCH - BOX_HEIGHT
            if end - y > gap:
                lane = lanes[source] + shift
                path += f"{_bend(x, lane, y, y + gap)}V{end - gap}"
                x, y = lane, end - gap
            edges.append(Edge(source, target, path + _bend(x, centres[target] + shift, y, end)))
    height = 2 * _MARGIN + max(rows, default=0) * _ROW_PITCH + BOX_HEIGHT
    return Layout(max(extents) + shift + _MARGIN, height, corners, edges)


def _rows(sources: Sequence[Sequence[int]]) -> list[int]:
    """Each box lies below all that it reads; one that reads nothing lies just above its first reader."""
    rows: list[int] = []
    first_read: dict[int, int] = {}
    for reads in sources:
        rows.append(max((rows[source] + 1 for source in reads), default=0))
        for source in reads:
            first_read[source] = min(first_read.get(source, rows[-1]), rows[-1])
    return [row if sources[box] else first_read.get(box, 1) - 1 for box, row in enumerate(rows)]


def _claim(taken: list[_Span], wanted: int, width: int) -> int:
    """Take the free span whose centre is nearest to the wanted one, and return that centre."""
    half, far = width // 2, 1 << 40
    taken.sort()
    gaps = zip([-far, *(right for _, right in taken)], [*(left for left, _ in taken), far], strict=True)
    candidates = (min(max(wanted, left + half), right - half) for left, right in gaps if right - left >= width)
    centre = min(candidates, key=lambda x: (abs(x - wanted), abs(x), -x))
    taken.append((centre - half, centre + half))
    return centre


def _bend(from_x: int, to_x: int, top: int, bottom: int) -> str:
    middle = (top + bottom) // 2
    return f"V{bottom}" if from_x == to_x else f"C{from_x} {middle} {to_x} {middle} {to_x} {bottom}"

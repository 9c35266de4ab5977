import itertools
import re

import numpy as np
import pytest

from tidl_ep._drawing.layout import BOX_HEIGHT, BOX_WIDTH, lay_out


@pytest.mark.parametrize("seed", range(10))
def test_nothing_overlaps_and_edges_run_downward(seed):
    rng = np.random.default_rng(seed)
    sources = [rng.integers(max(0, box - 12), box, rng.integers(4)).tolist() if box else [] for box in range(60)]
    layout = lay_out(sources)
    for (x, y), (other_x, other_y) in itertools.combinations(layout.corners, 2):
        assert abs(x - other_x) >= BOX_WIDTH or abs(y - other_y) >= BOX_HEIGHT
    assert all(0 <= x <= layout.width - BOX_WIDTH and 0 <= y <= layout.height - BOX_HEIGHT for x, y in layout.corners)
    assert len(layout.edges) == sum(len(set(reads)) for reads in sources)
    for edge in layout.edges:
        top, bottom = layout.corners[edge.source][1], layout.corners[edge.target][1]
        assert top < bottom
        lane = int(re.match(r"M(\d+) \d+(?:C\d+ \d+ (\d+))?", edge.path).expand(r"\1 \2").split()[-1])
        assert not any(x <= lane <= x + BOX_WIDTH and top < y < bottom for x, y in layout.corners)


def test_a_chain_is_straight():
    assert len({x for x, _ in lay_out([[], [0], [1], [2]]).corners}) == 1

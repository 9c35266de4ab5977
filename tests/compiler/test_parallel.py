import os

from tidl_ep._compiler.parallel import in_parallel


def test_results_keep_their_order_and_items_are_taken_late(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    taken = []
    items = (taken.append(number) or number for number in range(50))
    for number, result in enumerate(in_parallel(lambda item: -item, items)):
        assert result == -number
        assert len(taken) <= number + 4

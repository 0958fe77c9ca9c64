import threading
import time
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.background import consumed_behind, mapped_ahead


@given(st.lists(st.integers()), st.integers(0, 4), st.integers(1, 3))
def test_nothing_is_lost_or_reordered(items, ahead, threads):
    assert list(mapped_ahead(str, items, ahead, threads)) == list(map(str, items))
    assert consumed_behind(list, items, at_once=threads, waiting=ahead + 1) == items


def test_mapping_runs_elsewhere_and_only_a_little_ahead():
    numbers, threads = count(), threading.active_count()
    results = mapped_ahead(lambda _: threading.get_ident(), numbers, 3)
    assert threading.get_ident() not in list(islice(results, 5)) and next(numbers) == 5 + 3
    results.close()
    assert threading.active_count() == threads


def test_a_fault_in_the_work_arrives_in_its_turn():
    results = mapped_ahead(lambda number: 6 // number, [3, 0, 1], 2)
    assert next(results) == 2
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_an_interrupted_maker_leaves_the_consumer_its_items_and_no_normal_end():
    seen = []

    def items():
        yield from range(3)
        raise KeyboardInterrupt

    def consume(received):
        for item in received:
            seen.append(item)
        seen.append("complete")

    with pytest.raises(KeyboardInterrupt):
        consumed_behind(consume, items(), at_once=1, waiting=1)
    assert seen == [0, 1, 2]


def test_a_failing_consumer_stops_the_maker_which_was_only_a_little_ahead():
    def full_disk(received):
        next(received)
        time.sleep(0.02)
        raise OSError("no space")

    with pytest.raises(OSError, match="no space"):
        consumed_behind(full_disk, numbers := count(), at_once=2, waiting=3)
    assert next(numbers) <= 2 * (1 + 3 + 1)

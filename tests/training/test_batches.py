from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.inference.batches import Order
from hf_vqa.training.collation import EncodedRows


@given(st.lists(st.integers(-1, 5), min_size=1, max_size=40), st.integers(1, 6), st.integers(1, 9), st.booleans())
def test_batches_hold_every_row_once_beside_its_own_photo(photos, run_length, size, is_shuffled):
    photos = np.array(photos)
    order, seen = Order.by_photo(photos, run_length, np.random.default_rng(0) if is_shuffled else None), []
    for start in range(0, len(photos), size):
        rows, firsts, photo_index = order.batch(start, start + size)
        assert photos[firsts][photo_index].tolist() == photos[rows].tolist()
        assert max(Counter(photo_index).values()) <= run_length
        seen += rows.tolist()
    assert sorted(seen) == list(range(len(photos)))
    assert len(set(order.runs)) == sum(-(-count // run_length) for count in Counter(photos).values())


def test_encoded_rows_are_padded_only_to_their_batchs_longest(tmp_path):
    chunks = [{"ids": [[1, 2, 3], [4]], "boxes": [(), ()]}, {"ids": [[5, 6]], "boxes": [()]}]
    batch = EncodedRows(chunks, {"ids": -100, "boxes": 0.0}, tmp_path / "rows").take(np.array([2, 1]))
    assert {name: values.tolist() for name, values in batch.items()} == {
        "ids": [[5, 6], [4, -100]],
        "boxes": [[0], [0]],
    }

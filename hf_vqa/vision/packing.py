"""Sequences of several lengths, laid end to end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

HIDDEN = -1e4  # an attention bias that leaves exactly nothing, in any precision


class Packing(NamedTuple):
    """Indices between the packed (items,) layout and the padded (sequences, length) one.

    Example:
        >>> Packing.of([1, 2], multiple=2).rows.tolist()
        [[0, 0], [1, 2]]
    """

    rows: np.ndarray  # (sequences, length) each place's item; padding repeats item 0
    places: np.ndarray  # (items,) each item's place in the flattened rows
    mask: np.ndarray  # (sequences, length), False for padding

    @classmethod
    def of(cls, lengths: Sequence[int], multiple: int) -> "Packing":
        mask = np.arange(-(-max(lengths) // multiple) * multiple) < np.array(lengths)[:, None]
        rows = np.zeros(mask.shape, np.int64)
        rows[mask] = np.arange(sum(lengths))
        return cls(rows, np.flatnonzero(mask), mask)

    def bias(self, queries: int) -> np.ndarray:
        """(sequences, 1, queries, length), which hides the padding from attention."""
        return np.where(self.mask, np.float32(0), np.float32(HIDDEN))[:, None, None].repeat(queries, 2)


def pad_ragged(values: np.ndarray, lengths: np.ndarray, filler: Any) -> np.ndarray:
    """(rows, longest); never narrower than one."""
    rows = np.full((len(lengths), max(1, lengths.max())), filler, values.dtype)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = values
    return rows


def padded(sequences: Sequence[Any], filler: int) -> np.ndarray:
    return pad_ragged(np.concatenate(sequences), np.array([*map(len, sequences)]), filler)


def in_pairs(items: Any) -> np.ndarray:
    """With the first item again at the end, if that makes their number even.

    The 8-bit kernel rounds a row that has no partner differently, which would make a score depend on its batch.
    """
    return np.concatenate([items, items[:1]]) if len(items) % 2 else np.asarray(items)

"""Batches in which a photo's questions travel together, so that the photo is read and projected once."""

from typing import NamedTuple

import numpy as np


class Order(NamedTuple):
    """Rows in *runs*: a few questions on one photo. Any slice of it is a batch."""

    rows: np.ndarray
    runs: np.ndarray  # for each row, a number that changes where a new run starts

    @classmethod
    def by_photo(cls, photos: np.ndarray, run_length: int, rng: np.random.Generator | None = None) -> "Order":
        """Shuffled with `rng`. Otherwise runs of equal length sit together, which leaves no padding."""
        rows = np.arange(len(photos)) if rng is None else rng.permutation(len(photos))
        rows = rows[np.argsort(photos[rows], kind="stable")]
        sorted_photos = photos[rows]
        rank = np.arange(len(rows)) - np.searchsorted(sorted_photos, sorted_photos)
        runs = (rank % run_length == 0).cumsum() - 1
        place = np.bincount(runs) if rng is None else rng.permutation(runs[-1] + 1)
        order = np.argsort(place[runs], kind="stable")
        return cls(rows[order], runs[order])

    def batch(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, the first row of each run, and each row's run, counted from zero."""
        rows, runs = self.rows[start:end], self.runs[start:end]
        is_first = np.diff(runs, prepend=-1) != 0
        return rows, rows[is_first], is_first.cumsum() - 1

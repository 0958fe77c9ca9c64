"""Batches in which a photo's questions travel together, so that the photo is read and projected once."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_vqa.models.processing import Columns, flatten, pad_ragged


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


class EncodedRows:
    """The processor's columns for every training row: encoded once, kept on disk, and padded a batch at a time."""

    def __init__(self, chunks: Iterable[Columns], padding: Mapping[str, float], folder: Path) -> None:
        self.padding = padding
        dtypes = {}
        for chunk in chunks:
            for name, rows in chunk.items():
                values, lengths = flatten(rows, padding[name])
                dtypes[name] = values.dtype
                with (folder / f"{name}.values").open("ab") as file, (folder / f"{name}.spans").open("ab") as spans:
                    starts = file.tell() // values.itemsize + lengths.cumsum() - lengths
                    spans.write(np.stack([starts, lengths], 1).tobytes())
                    file.write(values.tobytes())
        self.columns = {
            name: (
                _mapped(folder / f"{name}.values", dtype),
                _mapped(folder / f"{name}.spans", np.int64).reshape(-1, 2),
            )
            for name, dtype in dtypes.items()
        }

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: pad_ragged(values, spans[rows, 0], spans[rows, 1], self.padding[name])
            for name, (values, spans) in self.columns.items()
        }


def _mapped(path: Path, dtype: np.dtype | type) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)

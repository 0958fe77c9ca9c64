"""The training rows, encoded once and kept on disk."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from hf_vqa.models.processing import Columns, flatten, pad_ragged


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

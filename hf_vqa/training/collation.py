"""The training rows, encoded once and kept on disk."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hf_vqa.models.processing import Columns, flatten


class EncodedRows:
    """The model's columns for every training row. Each is one memory-mapped file, whose name starts with `stem`.

    Example:
        rows = EncodedRows([{"input_ids": [[4, 7], [5]]}], {"input_ids": 0}, Path("rows"))
        rows.take(np.array([1, 0]))  # {"input_ids": [[5, 0], [4, 7]]}
    """

    def __init__(self, chunks: Iterable[Columns], padding: Mapping[str, Any], stem: Path) -> None:
        self.padding = padding
        files: dict[str, BinaryIO] = {}
        ends: dict[str, list[np.ndarray]] = {}
        kinds = {}
        with ExitStack() as stack:
            for chunk in chunks:
                for name, rows in chunk.items():
                    values, lengths = flatten(rows, padding[name])
                    if name not in files:
                        files[name] = stack.enter_context(Path(f"{stem}.{name}").open("wb"))
                        files[name].write(np.array(padding[name], values.dtype).tobytes())  # what padding reads
                        ends[name], kinds[name] = [np.ones(1, np.int64)], values.dtype
                    files[name].write(values.tobytes())
                    ends[name].append(ends[name][-1][-1] + lengths.cumsum())
        self._values = {name: np.asarray(np.memmap(file.name, kinds[name], "r")) for name, file in files.items()}
        self._starts = {name: np.concatenate(parts) for name, parts in ends.items()}

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Padded to the longest of these rows, and never narrower than one."""
        columns = {}
        for name, starts in self._starts.items():
            first, lengths = starts[rows, None], (starts[rows + 1] - starts[rows])[:, None]
            places = np.arange(max(1, lengths.max()))
            columns[name] = self._values[name].take((first + places) * (places < lengths))
        return columns

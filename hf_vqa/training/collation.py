"""The training rows, encoded once and kept on disk."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hf_vqa.models.processing import Columns, flatten, pad_ragged


class EncodedRows:
    """The model's columns for every training row, as lists in a memory-mapped Arrow file.

    Example:
        rows = EncodedRows([{"input_ids": [[4, 7], [5]]}], {"input_ids": 0}, Path("rows.arrow"))
        rows.take(np.array([1, 0]))  # {"input_ids": [[5, 0], [4, 7]]}
    """

    def __init__(self, chunks: Iterable[Columns], padding: Mapping[str, Any], file: Path) -> None:
        self.padding, writer = padding, None
        with pa.OSFile(str(file), "wb") as sink:
            for chunk in chunks:
                batch = pa.record_batch({name: _lists(*flatten(rows, padding[name])) for name, rows in chunk.items()})
                writer = writer or pa.ipc.new_stream(sink, batch.schema)
                writer.write(batch)
        self.batches = list(pa.ipc.open_stream(pa.memory_map(str(file)))) if writer else []
        self.starts = np.cumsum([0, *map(len, self.batches)])

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Padded to the longest of these rows. Arrow's own `take` would first copy the whole file into memory."""
        chunks = np.searchsorted(self.starts, rows, "right") - 1
        places = zip(chunks.tolist(), (rows - self.starts[chunks]).tolist(), strict=True)
        batch = pa.concat_batches([self.batches[chunk].slice(row, 1) for chunk, row in places])
        return {
            name: pad_ragged(lists.values.to_numpy(), np.diff(lists.offsets.to_numpy()), self.padding[name])
            for name, lists in zip(batch.schema.names, batch.columns, strict=True)
        }


def _lists(values: np.ndarray, lengths: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), values)

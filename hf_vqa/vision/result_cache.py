"""What frozen networks made of a stored photo and a text, kept in the photo's store."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import xxhash
from safetensors.numpy import load, save

from hf_vqa.vision.fusion import Patches

RESULTS = "results-1.sqlite"  # the number is the format's version; a file of another version is never read
Arrays = dict[str, np.ndarray]


def cached(
    jobs: Sequence[tuple[Patches, Sequence[str]]], compute: Callable[[list[int]], list[Arrays]], batch_size: int
) -> list[Arrays]:
    """A result for each photo and texts. `compute` is given the places of the distinct jobs that are new.

    The cache only saves time, so one that cannot be read or written is done without.
    """
    keys = [xxhash.xxh3_128_digest(json.dumps([photo.key, *texts]).encode()) for photo, texts in jobs]
    store = jobs[0][0].store if jobs else None
    results: dict[bytes, Arrays] = {}
    if store:
        with suppress(sqlite3.Error), closing(_connect(store)) as database:
            for key in set(keys):
                if found := database.execute("SELECT arrays FROM results WHERE key = ?", (key,)).fetchone():
                    results[key] = load(found[0])
    new = sorted({key: at for at, key in enumerate(keys) if key not in results}.values())
    for start in range(0, len(new), batch_size):
        places = new[start : start + batch_size]
        results |= zip((keys[at] for at in places), compute(places), strict=True)
    if store and new:
        with suppress(sqlite3.Error), closing(_connect(store)) as database, database:
            rows = [(keys[at], save(results[keys[at]])) for at in new]
            database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", rows)
    return [results[key] for key in keys]


def _connect(store: Path) -> sqlite3.Connection:
    database = sqlite3.connect(store / RESULTS, timeout=120)
    database.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, arrays BLOB)")
    return database

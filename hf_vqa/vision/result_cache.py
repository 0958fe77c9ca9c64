"""What frozen networks made of a stored photo and a text, kept in the photo's store."""

import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from safetensors.numpy import load, save

RESULTS = "results-1.sqlite"  # the number is the format's version; a file of another version is never read
Key = tuple[str, ...]
Results = Mapping[Key, Sequence[Any]]  # a few arrays each


def cached(store: Path, runtime: str, keys: Sequence[Key], compute: Callable[[list[Key]], Results]) -> Results:
    """A result for each key. `compute` is given the keys that are new.

    The cache only saves time, so one that cannot be read or written is done without.
    """
    digests = {key: xxhash.xxh3_128_digest(json.dumps([runtime, *key]).encode()) for key in keys}
    known: dict[Key, Sequence[Any]] = {}
    with suppress(sqlite3.Error), closing(_connect(store)) as database:
        for key, digest in digests.items():
            if found := database.execute("SELECT arrays FROM results WHERE key = ?", (digest,)).fetchone():
                known[key] = [array for _, array in sorted(load(found[0]).items())]
    if new := compute([key for key in keys if key not in known]):
        rows = [
            (digests[key], save({str(at): np.array(array) for at, array in enumerate(arrays)}))
            for key, arrays in new.items()
        ]
        with suppress(sqlite3.Error), closing(_connect(store)) as database, database:
            database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", rows)
    return {**known, **new}


def _connect(store: Path) -> sqlite3.Connection:
    database = sqlite3.connect(store / RESULTS, timeout=120)
    database.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, arrays BLOB)")
    return database

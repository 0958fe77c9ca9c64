"""A name for a file's content. Stored datasets and feature keys both depend on it staying the same."""

import hashlib
from pathlib import Path

import xxhash


def file_digest(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]

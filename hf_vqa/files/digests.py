"""Names for files by their content, remembered so that an unchanged file is read once."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from hf_vqa.background import mapped_ahead
from hf_vqa.files.hashing import file_digest

READERS = 8  # threads, which mostly wait for the disk
_SETTLED_NANOSECONDS = 2 * 10**9  # a file this fresh could change again within its timestamp's resolution


def file_stamp(path: str | Path) -> str | None:
    """Text that changes whenever the file does, or None while the file is too fresh to tell."""
    status = Path(path).stat()
    if time.time_ns() - status.st_ctime_ns < _SETTLED_NANOSECONDS:
        return None
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def file_digests(paths: Sequence[Path], cache: Path) -> list[str | OSError]:
    """The digest of each file, or the error that reading it gave."""
    cache.mkdir(parents=True, exist_ok=True)
    digests: dict[Path, str | OSError] = {}
    unknown: dict[Path, str | None] = {}  # each with its stamp
    try:
        with closing(sqlite3.connect(cache / "digests.sqlite", timeout=120)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS digests (stamp TEXT PRIMARY KEY, digest TEXT)")
            for path in dict.fromkeys(paths):
                try:
                    stamp = file_stamp(path)
                except OSError as error:
                    digests[path] = error
                    continue
                if known := database.execute("SELECT digest FROM digests WHERE stamp = ?", (stamp,)).fetchone():
                    digests[path] = known[0]
                else:
                    unknown[path] = stamp
            digests.update(zip(unknown, mapped_ahead(_digest_or_error, unknown, 4 * READERS, READERS), strict=True))
            learnt = [(it, digests[path]) for path, it in unknown.items() if it and isinstance(digests[path], str)]
            with database:
                database.executemany("INSERT OR REPLACE INTO digests VALUES (?, ?)", learnt)
    except sqlite3.Error as error:
        raise OSError(f"{cache / 'digests.sqlite'}: {error}. This file only saves time, and may be deleted.") from None
    return [digests[path] for path in paths]


def _digest_or_error(path: Path) -> str | OSError:
    try:
        return file_digest(path)
    except OSError as error:
        return error

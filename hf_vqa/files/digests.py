"""Names for files by their content, remembered so that an unchanged file is read once."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from hf_vqa.files.hashing import file_digest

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
    learnt = []
    try:
        with closing(sqlite3.connect(cache / "digests.sqlite", timeout=120)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS digests (stamp TEXT PRIMARY KEY, digest TEXT)")
            for path in dict.fromkeys(paths):
                try:
                    stamp = file_stamp(path)
                    known = database.execute("SELECT digest FROM digests WHERE stamp = ?", (stamp,)).fetchone()
                    digests[path] = known[0] if known else file_digest(path)
                    if stamp and not known:
                        learnt.append((stamp, digests[path]))
                except OSError as error:
                    digests[path] = error
            with database:
                database.executemany("INSERT OR REPLACE INTO digests VALUES (?, ?)", learnt)
    except sqlite3.Error as error:
        raise OSError(f"{cache / 'digests.sqlite'}: {error}. This file only saves time, and may be deleted.") from None
    return [digests[path] for path in paths]

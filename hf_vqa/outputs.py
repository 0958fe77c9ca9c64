"""Writing results so that a kill or a full disk never leaves half of one, nor harms an earlier one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from hf_vqa.errors import InputError


def _hidden_sibling(path: Path, ending: str) -> Path:
    return path.with_name(f".{path.name}.{uuid4().hex[:8]}.{ending}")


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block ends without an error."""
    path = Path(path).resolve()
    if path.is_dir():
        raise InputError(f"{path}: is a folder, and a file name is needed")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _hidden_sibling(path, "partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: str | Path) -> Iterator[Path]:
    """Yields an empty folder, which replaces `path` if the block ends without an error.

    The caller decides first whether an existing `path` may be replaced.
    """
    path = Path(path).resolve()
    partial, earlier = _hidden_sibling(path, "partial"), _hidden_sibling(path, "earlier")
    partial.mkdir(parents=True)
    try:
        yield partial
        if path.exists():
            path.rename(earlier)
        partial.rename(path)
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        shutil.rmtree(partial, ignore_errors=True)

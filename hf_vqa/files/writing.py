"""Writing results so that a kill or a full disk never leaves half of one, nor harms an earlier one.

A result grows in a hidden sibling, `.NAME.TOKEN.partial`, while its writer holds `.NAME.TOKEN.lock`. The system frees
a dead process's lock, which is how a later run tells leftovers from work in progress.
"""

import errno
import glob
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from hf_vqa.errors import InputError

_LEFTOVER = re.compile(r"\.(?P<name>.+)\.[0-9a-f]{8}\.(partial|earlier|lock)")
_RUST_ERROR = re.compile(r"\(os error (\d+)\)")  # safetensors and tokenizers raise no OSError
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block ends without an error."""
    refuse_other_than_file(Path(path))
    path = Path(path).resolve()
    with _writing(path) as partial:
        partial.touch()
        yield partial
        flush_to_disk(partial)
        partial.replace(path)


def refuse_other_than_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is a {'folder' if path.is_dir() else 'device'}, and a file name is needed")


@contextmanager
def atomic_folder(path: str | Path) -> Iterator[Path]:
    """Yields an empty folder, which replaces `path` if the block ends without an error.

    The caller decides first whether an existing `path` may be replaced.
    """
    path = Path(path).resolve()
    with _writing(path) as partial:
        partial.mkdir()
        yield partial
        if path.exists():
            path.rename(partial.with_suffix(".earlier"))
        partial.rename(path)


def flush_to_disk(file: Path) -> None:
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def recover(folder: Path, name: str | None = None) -> None:
    """Undoes killed runs' writes in `folder`: to `name`, or to anything. Live runs are left alone."""
    for leftover in list(folder.glob(f".{glob.escape(name)}.*" if name else ".*")):
        if (match := _LEFTOVER.fullmatch(leftover.name)) and name in (None, match["name"]):
            with suppress(OSError), _claimed(leftover.with_suffix(".partial"), folder / match["name"], patience=0):
                pass  # a lock's timeout is an OSError too


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    """Turns any library's failure for lack of room into an OSError that names `path`."""
    try:
        yield
    except Exception as error:
        rust = _RUST_ERROR.search(str(error))
        number = int(rust[1]) if rust else getattr(error, "errno", None)
        if number not in _NO_ROOM:
            raise
        raise OSError(f"{path}: cannot be written ({os.strerror(number)}). Make room, then run again.") from error


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    with naming_full_disk(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        recover(path.parent, path.name)
        partial = path.with_name(f".{path.name}.{uuid4().hex[:8]}.partial")
        with _claimed(partial, path, patience=-1):  # another run may take the new lock for a leftover, briefly
            yield partial


@contextmanager
def _claimed(partial: Path, path: Path, patience: float) -> Iterator[None]:
    """Holds a write's lock, and afterwards leaves nothing of that write but `path`."""
    from filelock import FileLock  # it imports asyncio, which commands that write nothing can do without

    lock, earlier = partial.with_suffix(".lock"), partial.with_suffix(".earlier")
    held = FileLock(lock, timeout=patience)
    held.acquire()
    try:
        yield
    finally:
        _remove(partial)
        if earlier.exists():
            # It is renamed before it is deleted, so that a half-deleted folder is never restored.
            earlier.rename(partial if path.exists() else path)
            _remove(partial)
        held.release()
        with suppress(OSError):
            lock.unlink()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)

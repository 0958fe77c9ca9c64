"""The one rule for every output: hf_vqa replaces only what it wrote itself and nobody has edited.

A dataset or a trained model lists its files' digests. A lone file has no room for its own, so the cache remembers it.
"""

import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import xxhash

from hf_vqa.errors import InputError
from hf_vqa.files.cache import UnwritableCacheError, cache_folder
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.writing import atomic_file, refuse_other_than_file

logger = logging.getLogger(__name__)

FILE_BROWSER_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
OVERWRITE_ADVICE = "Name another file, or add --overwrite (in Python, overwrite=True)."
_OPENING_BYTES = 2**16


@dataclass(frozen=True)
class OutputFile:
    """A file that a command writes where the user says.

        sheet = OutputFile(Path("answers.csv"), "predictions", overwrite=False)
        sheet.check()  # before the long work
        with sheet.writing() as partial:
            partial.write_text("image,question,answer")

    Args:
        kind: One word for what it holds. An output never replaces one of another kind.
        signature: A pattern found near the start of every such file. One that has it, at a path that this machine
            never wrote, came from another machine or release. It is replaced, but a copy is kept in case of edits.
    """

    path: Path
    kind: str
    overwrite: bool = False
    signature: bytes | None = None
    advice: str = OVERWRITE_ADVICE

    def check(self) -> None:
        """Refuses a file that is the user's."""
        refuse_other_than_file(self.path)
        if not (self._is_free() or self._came_from_elsewhere()):
            raise InputError(f"{self.path}: hf-vqa did not write this file, or it was edited since. {self.advice}")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a temporary path, which takes the file's place if the block succeeds and the rule allows."""
        with atomic_file(self.path) as partial:
            yield partial
            if not (self.path.is_file() and file_digest(self.path) == file_digest(partial)):
                self.make_way()
            self.remember(partial)

    def make_way(self) -> None:
        """With `remember`, this serves a writer that replaces the file by itself."""
        self.check()
        if not self._is_free():
            copy = shutil.copy2(self.path, _unused_backup(self.path))
            logger.warning("%s may have been edited, so a copy of it is kept as %s", self.path, copy)

    def remember(self, written: Path) -> None:
        with suppress(OSError, UnwritableCacheError):  # without a cache, the next run is only more careful
            _mark_file(self._content_mark(written)).touch()
            if self.signature:
                _mark_file(self._path_mark()).touch()

    def _is_free(self) -> bool:
        if self.overwrite or not self.path.exists() or not self.path.stat().st_size:
            return True
        return _is_marked(self._content_mark(self.path))

    def _came_from_elsewhere(self) -> bool:
        if self.signature is None or _is_marked(self._path_mark()):
            return False
        with self.path.open("rb") as file:
            return bool(re.search(self.signature, file.read(_OPENING_BYTES)))

    def _content_mark(self, file: Path) -> str:
        return f"{self.kind}-{file_digest(file)}"

    def _path_mark(self) -> str:
        return f"at-{xxhash.xxh3_128_hexdigest(os.fsencode(self.path.resolve()))}"


@dataclass(frozen=True)
class SavedPart:
    """The files that a library writes, under names of its choosing, for one part of a model.

        with SavedPart(("config.json",), b"hf_vqa").replacing(Path("my-model")):
            config.to_json_file("my-model/config.json")

    Args:
        patterns: The files' names. The first file describes the others.
        signature: What the first file holds if hf_vqa wrote it.
    """

    patterns: tuple[str, ...]
    signature: bytes

    def check(self, folder: Path) -> None:
        """Refuses a folder in which these names belong to something else."""
        description = folder / self.patterns[0]
        if (files := self._files(folder)) and not (
            description.is_file() and self.signature in description.read_bytes()
        ):
            raise InputError(f"{files[0].path}: hf-vqa did not write this file. Move it, or save in another folder.")

    @contextmanager
    def replacing(self, folder: Path) -> Iterator[None]:
        """Keeps a copy of files that may have been edited, so that a model can still be saved where it was loaded."""
        self.check(folder)
        keep_copies(folder.resolve(), (file.path.name for file in self._files(folder) if not file._is_free()))
        yield
        for file in self._files(folder):
            file.remember(file.path)

    def _files(self, folder: Path) -> list[OutputFile]:
        return [OutputFile(path, "model") for pattern in self.patterns for path in sorted(folder.glob(pattern))]


def _mark_file(mark: str) -> Path:
    (folder := cache_folder() / "written").mkdir(exist_ok=True)
    return folder / mark


def _is_marked(mark: str) -> bool:
    with suppress(OSError, UnwritableCacheError):
        return _mark_file(mark).exists()
    return False


def files_in(folder: Path) -> set[str]:
    """Everything that deleting the folder would lose, links included."""
    entries = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in entries if path.name not in FILE_BROWSER_LITTER}


def refuse_foreign_files(folder: Path, written: Iterable[str]) -> None:
    """No option overrules this, since replacing a folder deletes all that it holds."""
    if foreign := files_in(folder) - set(written):
        raise InputError(
            f"{folder}: holds files that hf-vqa did not write, such as {min(foreign)}, and replacing it would delete "
            "them. Name another folder, or move them out."
        )


def edited_files(folder: Path, digests: Mapping[str, str]) -> list[str]:
    """The files that are still there, but no longer as they were written."""
    present = (name for name in sorted(digests) if (folder / name).is_file())
    return [name for name in present if file_digest(folder / name) != digests[name]]


def keep_copies(folder: Path, names: Iterable[str]) -> None:
    """Copies files out of a folder that is about to be replaced, to a new one beside it."""
    if names := sorted(names):
        backup = _unused_backup(folder)
        for name in names:
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, backup / name)
        logger.warning("Files that may have been edited, such as %s, are kept in %s", names[0], backup)


def _unused_backup(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.bak{number if number > 1 else ''}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))

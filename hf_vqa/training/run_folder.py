"""Where a run writes. The model's folder appears only when it is complete; until then the state lies beside it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from hf_vqa.data.destination import FILE_BROWSER_LITTER, refuse_to_delete
from hf_vqa.errors import InputError
from hf_vqa.files.sources import read_json
from hf_vqa.files.writing import atomic_folder, flush_to_disk, naming_full_disk, recover
from hf_vqa.training.checkpoints import checkpoint_record

RECORD = "training.json"


class RunFolder:
    def __init__(self, out: str | Path, overwrite: bool) -> None:
        self.out, self.overwrite = Path(out).resolve(), overwrite
        refuse_to_delete(self.out, [Path.cwd()])
        self.unfinished = self.out.with_name(f"{self.out.name}.unfinished")
        self.logs = self.out.with_name(f"{self.out.name}.logs")
        self.checkpoint = self.unfinished / "checkpoint.safetensors"
        recover(self.out.parent, self.out.name)

    def earlier_record(self, fingerprint: str) -> dict[str, Any] | None:
        """The record of this very run, if it has finished before. Refuses to replace any other work unasked.

        Any beginning of a fingerprint may be given, so that the refusal can come before the photos are read.
        """
        if self.out.is_file():
            raise InputError(f"{self.out}: is a file, and a folder is needed")
        present, record = _files_in(self.out), self._record()
        written = {RECORD, *record["files"]} if record else set()
        is_same = record is not None and record["fingerprint"].startswith(fingerprint)
        if is_same and written <= present and not self.overwrite:
            return record
        if foreign := present - written:
            raise InputError(
                f"{self.out}: holds files that training did not write, such as {min(foreign)}. Name another folder."
            )
        if record and not self.overwrite:
            kind = "an incomplete model" if is_same else "a model from other data or options"
            raise InputError(f"{self.out}: holds {kind}. Name another folder, or add --overwrite.")
        if not self.overwrite and self._holds_another_run(fingerprint):
            raise InputError(
                f"{self.unfinished}: holds an unfinished run on other data or options. "
                "Repeat that command to finish it, or add --overwrite."
            )
        return None

    def _record(self) -> dict[str, Any] | None:
        record = read_json(self.out / RECORD) if (self.out / RECORD).exists() else None
        return record if isinstance(record, dict) and {"fingerprint", "files"} <= record.keys() else None

    def _holds_another_run(self, fingerprint: str) -> bool:
        return self.checkpoint.exists() and not checkpoint_record(self.checkpoint)["fingerprint"].startswith(
            fingerprint
        )

    @contextmanager
    def claimed(self, fingerprint: str) -> Iterator[None]:
        """Keeps a second run out, and clears the state away once the block has succeeded."""
        self.unfinished.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.unfinished / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{self.out}: another run is training into this folder") from None
        try:
            self._clear_scratch()
            if self._holds_another_run(fingerprint):
                self.checkpoint.unlink()
            yield
            self.checkpoint.unlink(missing_ok=True)
        finally:
            self._clear_scratch()
            lock.release()
            with suppress(OSError):
                Path(lock.lock_file).unlink(missing_ok=True)
                self.unfinished.rmdir()

    def _clear_scratch(self) -> None:
        recover(self.unfinished)
        for scratch in self.unfinished.glob("rows-*"):
            shutil.rmtree(scratch, ignore_errors=True)

    def tidy(self, fingerprint: str) -> None:
        """Clears the state of a run that was killed just after it had saved its model."""
        with suppress(InputError, OSError):
            if self.unfinished.exists() and not self._holds_another_run(fingerprint):
                with self.claimed(fingerprint):
                    pass

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for this process's encoded rows."""
        with naming_full_disk(self.unfinished):
            self.unfinished.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self.unfinished, prefix="rows-", ignore_cleanup_errors=True) as folder:
                yield Path(folder)

    @contextmanager
    def finishing(self, record: dict[str, Any]) -> Iterator[Path]:
        """Yields the folder to save the model in."""
        self.earlier_record(record["fingerprint"])  # files may have arrived while training ran
        with atomic_folder(self.out) as folder:
            yield folder
            files = sorted(_files_in(folder))
            (folder / RECORD).write_text(json.dumps(record | {"files": files}, indent=2) + "\n", encoding="utf-8")
            for name in [*files, RECORD]:
                shutil.copymode(folder / RECORD, folder / name)  # safetensors lets only the owner read its files
                flush_to_disk(folder / name)


def _files_in(folder: Path) -> set[str]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in FILE_BROWSER_LITTER)
    return {path.relative_to(folder).as_posix() for path in files}

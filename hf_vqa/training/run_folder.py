"""Where a run writes. The model's folder appears only when it is complete; until then the state lies beside it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hf_vqa.errors import InputError
from hf_vqa.outputs import atomic_folder
from hf_vqa.sources import read_json
from hf_vqa.training.checkpoints import checkpoint_record

RECORD = "training.json"


class RunFolder:
    def __init__(self, out: str | Path, overwrite: bool) -> None:
        self.out, self.overwrite = Path(out).resolve(), overwrite
        self.unfinished = self.out.with_name(f"{self.out.name}.unfinished")
        self.logs = self.out.with_name(f"{self.out.name}.logs")
        self.checkpoint = self.unfinished / "checkpoint.safetensors"

    def earlier_record(self, fingerprint: str) -> dict[str, Any] | None:
        """The record of this very run, if it has finished before. Refuses to replace any other work unasked.

        Any beginning of a fingerprint may be given, so that the refusal can come before the photos are read.
        """
        if self.out.is_file():
            raise InputError(f"{self.out}: is a file, and a folder is needed")
        record = read_json(self.out / RECORD) if (self.out / RECORD).exists() else None
        is_same = record is not None and record["fingerprint"].startswith(fingerprint)
        if is_same and not self.overwrite:
            return record
        present = {path.relative_to(self.out).as_posix() for path in self.out.rglob("*") if path.is_file()}
        if foreign := present - {RECORD, *(record["files"] if record else ())}:
            raise InputError(
                f"{self.out}: holds files that training did not write, such as {min(foreign)}. Name another folder."
            )
        if record and not self.overwrite:
            raise InputError(
                f"{self.out}: holds a model from other data or options. Name another folder, or add --overwrite."
            )
        if self.checkpoint.exists() and not self.overwrite and not self._resumes(fingerprint):
            raise InputError(
                f"{self.unfinished}: holds an unfinished run on other data or options. "
                "Repeat that command to finish it, or add --overwrite."
            )
        return None

    def _resumes(self, fingerprint: str) -> bool:
        return checkpoint_record(self.checkpoint)["fingerprint"].startswith(fingerprint)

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
            if self.checkpoint.exists() and not self._resumes(fingerprint):
                self.checkpoint.unlink()
            yield
            self.checkpoint.unlink(missing_ok=True)
        finally:
            for scratch in self.unfinished.glob("rows-*"):
                shutil.rmtree(scratch, ignore_errors=True)
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)
            with suppress(OSError):
                self.unfinished.rmdir()

    @contextmanager
    def finishing(self, record: dict[str, Any]) -> Iterator[Path]:
        """Yields the folder to save the model in."""
        self.earlier_record(record["fingerprint"])  # files may have arrived while training ran
        with atomic_folder(self.out) as folder:
            yield folder
            files = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
            (folder / RECORD).write_text(json.dumps(record | {"files": files}, indent=2) + "\n", encoding="utf-8")

"""Where a run writes. The model's folder appears only when it is complete; until then the state lies beside it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from hf_vqa.data.destination import refuse_to_delete
from hf_vqa.errors import InputError
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.outputs import edited_files, files_in, keep_copies, refuse_foreign_files
from hf_vqa.files.sources import read_json
from hf_vqa.files.writing import atomic_folder, flush_to_disk, naming_full_disk, recover
from hf_vqa.training.checkpoints import checkpoint_record

RECORD = "training.json"
EDITABLE = {"README.md", "config.json", "label_space.json", "facts.csv", "added_facts.csv"}


class RunFolder:
    def __init__(self, out: str | Path, overwrite: bool) -> None:
        self.out, self.overwrite = Path(out).resolve(), overwrite
        refuse_to_delete(self.out, [Path.cwd()])
        self.unfinished = self.out.with_name(f"{self.out.name}.unfinished")
        self.logs = self.out.with_name(f"{self.out.name}.logs")
        self.checkpoint = self.unfinished / "checkpoint.safetensors"
        self.second_checkpoint = self.unfinished / "refit.safetensors"
        recover(self.out.parent, self.out.name)

    def earlier_record(self, fingerprint: str) -> dict[str, Any] | None:
        """The record of this very run, if it has finished before. Refuses to replace any other work unasked.

        Any beginning of a fingerprint may be given, so that the refusal can come before the photos are read.
        """
        if self.out.is_file():
            raise InputError(f"{self.out}: is a file, and a folder is needed")
        record = self._record()
        written = {RECORD, *record["files"]} if record else set()
        is_same = record is not None and record["fingerprint"].startswith(fingerprint)
        if is_same and written <= files_in(self.out) and not self.overwrite:
            return record
        refuse_foreign_files(self.out, written)
        if record and (edited := edited_files(self.out, record.get("digests", {}))):
            raise InputError(
                f"{self.out}: its {edited[0]} was edited after training, and a new model would discard the edit. "
                "Name another folder, or move that file out."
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
            if (
                self.second_checkpoint.exists()
                and checkpoint_record(self.second_checkpoint)["fingerprint"] != fingerprint
            ):
                self.second_checkpoint.unlink()
            yield
            self.second_checkpoint.unlink(missing_ok=True)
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
            files = sorted(files_in(folder))
            listing = {"files": files, "digests": {name: file_digest(folder / name) for name in files}}
            (folder / RECORD).write_text(json.dumps(record | listing, indent=2) + "\n", encoding="utf-8")
            for name in [*files, RECORD]:
                shutil.copymode(folder / RECORD, folder / name)  # safetensors lets only the owner read its files
                flush_to_disk(folder / name)
            if (earlier := self._record()) and "digests" not in earlier:  # so its edits cannot be told
                keep_copies(self.out, files_in(self.out) & EDITABLE)

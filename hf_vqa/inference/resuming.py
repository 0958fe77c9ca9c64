"""Answering a source in pieces that are kept as they are done, so that an interrupted run goes on where it stopped."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import xxhash
from accelerate.utils import gather_object
from tqdm import tqdm

from hf_vqa import __version__
from hf_vqa.files.hashing import file_digest
from hf_vqa.hardware import processes
from hf_vqa.inference.answering import CHUNK, Answers, answer_rows
from hf_vqa.inference.automatic import AutomaticModel
from hf_vqa.inference.features import StoredPhotos, store_for
from hf_vqa.inference.sources import QuestionSource
from hf_vqa.models.base import Answer, VqaModel
from hf_vqa.models.processing import Row
from hf_vqa.pretrained import quietly

KEEP_AFTER_SECONDS = 2  # a shorter run is as quick to repeat
FUSED_AT_ONCE = {"cpu": 256, "other": 2048}  # questions between two saves, for a model that runs a fusion encoder


class KeptAnswers:
    """A hidden folder beside `out`. A piece is named for all that decides its answers, so a stale one is never used.

    Example: `KeptAnswers(Path("sheet.csv"), model, processor).get(lambda: ["a key"], compute)`.
    """

    def __init__(self, out: Path, model: VqaModel, processor: Any) -> None:
        self.folder = out.with_name(f".{out.name}.answers.unfinished")
        models = model.models if isinstance(model, AutomaticModel) else [model]
        self._saved_parts, self._started = (*models, processor), time.monotonic()

    def get(self, identity: Callable[[], Any], compute: Callable[[], Answers]) -> Answers:
        """The main process reads and writes for all."""
        is_main, kept = processes().is_main_process, None
        if is_main and self.folder.exists():
            with suppress(FileNotFoundError, msgspec.DecodeError):  # a kill may have cut the piece short
                kept = msgspec.json.decode(self._file(identity()).read_bytes())
        if answers := gather_object([kept])[0]:
            return answers
        answers = compute()
        if is_main and time.monotonic() - self._started >= KEEP_AFTER_SECONDS:
            self.folder.mkdir(exist_ok=True, parents=True)
            self._file(identity()).write_bytes(msgspec.json.encode(answers))
        return answers

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _file(self, identity: Any) -> Path:
        return self.folder / xxhash.xxh3_128_hexdigest(msgspec.json.encode([__version__, self._model, identity]))

    @cached_property
    def _model(self) -> list[str]:
        """By saving it, since concepts and facts may have been added after it was loaded."""
        with TemporaryDirectory() as folder, quietly():
            for number, part in enumerate(self._saved_parts):
                part.save_pretrained(Path(folder, str(number)))
            return [file_digest(file) for file in sorted(Path(folder).rglob("*")) if file.is_file()]


def answer_source(
    model: VqaModel,
    processor: Any,
    source: QuestionSource,
    kept: KeptAnswers,
    features: Path | None,
    choices: list[str] | None,
    **options: Any,
) -> Iterator[tuple[Row, list[Answer]]]:
    """Each row with its answers, in order, apart from those of skipped photos. `options` are `answer_rows`'s."""

    def answered(piece: list[Row], photos: StoredPhotos) -> Answers:
        def identity() -> Any:
            asked = [(photos.key(row), row["question"], row.get("choices"), row.get("group")) for row in piece]
            return [str(features), options, asked]

        return kept.get(
            identity, lambda: [answers for _, answers in answer_rows(model, processor, piece, photos, **options)]
        )

    is_quiet = not processes().is_main_process
    with tqdm(desc="Answering", total=source.count, unit="question", delay=2, disable=is_quiet) as progress:
        for rows in source.parts():
            # The store is opened anew, which unmaps the features of the parts that are done.
            store = store_for(model.config.feature_spec, features) if model.needs_photos else None
            photos = StoredPhotos(store, rows(), all_need_photos=True, skipped=source.skipped)
            photos.keep_on(model.device)
            size = CHUNK
            if photos.spec and photos.spec.resolution:
                size = FUSED_AT_ONCE.get(model.device.type, FUSED_AT_ONCE["other"]) * processes().num_processes
            stream = iter(rows())
            while chunk := list(islice(stream, CHUNK)):
                asked = [row for row in chunk if not photos.is_skipped(row)] if source.skipped else chunk
                asked = [{**row, "choices": row.get("choices") or choices} for row in asked] if choices else asked
                progress.update(len(chunk) - len(asked))
                order = sorted(range(len(asked)), key=lambda at: photos.number(asked[at]))
                results: dict[int, list[Answer]] = {}
                for places in (order[start : start + size] for start in range(0, len(order), size)):
                    results.update(zip(places, answered([asked[at] for at in places], photos), strict=True))
                    progress.update(len(places))
                yield from ((row, results[at]) for at, row in enumerate(asked))

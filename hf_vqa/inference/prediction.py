"""Answering a folder, a table or a dataset, into a sheet or a submission."""

import logging
import os
import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from hf_vqa.background import consumed_behind
from hf_vqa.errors import InputError
from hf_vqa.files.outputs import OutputFile
from hf_vqa.files.pictures import PHOTO_ENDINGS
from hf_vqa.files.sheet_writing import GRID_ENDINGS, MAX_WORKBOOK_ROWS, write_records
from hf_vqa.files.sheets import SHEET_COLUMNS
from hf_vqa.files.workbooks import WORKBOOKS
from hf_vqa.hardware import processes
from hf_vqa.inference.answering import CHUNK
from hf_vqa.inference.resuming import KeptAnswers, answer_source
from hf_vqa.inference.sources import QuestionSource
from hf_vqa.models.base import Answer, VqaModel
from hf_vqa.models.processing import Row
from hf_vqa.runtime.calls import checked_choices
from hf_vqa.scoring.official_files import expected_ids
from hf_vqa.scoring.submissions import check_ids, write_submission

logger = logging.getLogger(__name__)

Answered = Iterator[tuple[Row, list[Answer]]]
_FURTHER_COLUMNS = (
    "facts",
    "facts_note",
    "runners_up",
    "question_id",
    "split",
)  # in a grid, where the records have them
_OTHER_FORMATS = {".parquet", ".gz", *WORKBOOKS, *PHOTO_ENDINGS} - {".xlsx"}
_SIGNATURE = (  # of the JSON Lines for a table or dataset and of the two submissions, spaced as they are written here
    rb'^(?:{"question_id":.*,"answer":.*,"score":|{"image":.*,"question_id":.*,"score":|'
    rb'\[\r?\n{"question_id": \d+, "answer": |\[\r?\n{"questionId": .*"prediction": )'
)


def predictions_file(out: Path, overwrite: bool = False, submission: str | None = None) -> OutputFile:
    """Refuses a name or an existing file that will not do."""
    if out.suffix.lower() in _OTHER_FORMATS or (submission and out.suffix.lower() in GRID_ENDINGS):
        raise InputError(f"{out}: name a {'.json' if submission else '.csv, .xlsx or .jsonl'} file")
    output = OutputFile(out, "predictions", overwrite, None if _is_reviewed(out) else _SIGNATURE)
    output.check()
    return output


def _is_reviewed(out: Path) -> bool:
    if not out.is_file():
        return False
    with out.open("rb") as lines:
        return any(map(re.compile(rb'"checked":\s*+(?!null)').search, lines))


def predict(
    model: VqaModel,
    processor: Any,
    source: QuestionSource,
    out: Path,
    *,
    features: Path | None = None,
    top_k: int = 1,
    threshold: float = 0,
    choices: list[str] | None = None,
    force_answer: bool = False,
    submission: str | None = None,
    questions: Path | None = None,
    overwrite: bool = False,
) -> int:
    """Writes one record for each row, in order, and returns their number. `out` appears only when it is complete.

    `questions` is the official file that a `submission` must cover.
    """
    output = predictions_file(out, overwrite, submission)
    if submission:
        ids = (row["question_id"] for rows in source.parts() for row in rows())
        check_ids(out, submission, ids, expected_ids(questions, submission) if questions else None)
    if out.suffix.lower() == ".xlsx" and source.count > MAX_WORKBOOK_ROWS:
        raise InputError(f"{out}: {source.count:,} answers are more than a workbook holds. Name a .csv file.")
    kept = KeptAnswers(out, model, processor)
    options = {"top_k": top_k, "threshold": float(threshold), "force_answer": force_answer or bool(submission)}
    answered = answer_source(model, processor, source, kept, features, checked_choices(choices), **options)
    if not processes().is_main_process:
        deque(answered, maxlen=0)
        return 0
    if submission:
        output.make_way()
        count = write_submission(
            out, submission, ((row["question_id"], best["answer"]) for row, (best, *_) in answered)
        )
        output.remember(out)
    else:
        count = _write_sheet(output, answered, source, top_k > 1)
    kept.discard()
    if source.skipped and (bad := source.skipped.count):
        logger.warning("\n  ".join([f"Skipped {bad:,} bad photo{'s' * (bad > 1)}:", *source.skipped.shown]))
    return count


def _write_sheet(output: OutputFile, answered: Answered, source: QuestionSource, has_runners_up: bool) -> int:
    count, image_cell = 0, lru_cache(1024)(partial(_path_from, output.path.parent.resolve()))

    def records() -> Iterator[dict[str, Any]]:
        nonlocal count
        for row, (best, *others) in answered:
            image = image_cell(row["photo_root"], row["image"])
            record = {"image": image, "question": row["question"], "answer": None, "checked": None}
            for name in ("question_id", "image_id", "split"):
                if name in row:
                    record[name] = row[name]
            record.update(best, best_guess=best.get("best_guess"))
            if row.get("choices"):
                record["choices"] = row["choices"]
            if has_runners_up:
                record["runners_up"] = others
            yield record
            count += 1

    with output.writing() as partial_file:
        if (first := next(stream := records(), None)) is None:
            if source.skipped:
                source.skipped.raise_if_any()
            raise InputError("there are no questions to answer")
        columns = [*SHEET_COLUMNS, *(name for name in _FURTHER_COLUMNS if name in first)]
        write = partial(write_records, partial_file, output.path.suffix.lower(), columns)
        consumed_behind(write, chain([first], stream), at_once=1024, waiting=CHUNK // 1024)
    return count


def _path_from(folder: Path, root: str | None, image: str | None) -> str | None:
    """Relative, so that the sheet can move with its photos, unless the two share no folder."""
    if root is None or image is None:
        return image
    folders, name = os.path.split(os.path.normpath(os.path.join(root, image)))  # noqa: PTH118 (five times as quick)
    relative = _way_to(folders, folder) + name
    return f"./{relative}" if relative[0].isspace() else relative  # readers strip their cells


@lru_cache(1024)
def _way_to(photos: str, folder: Path) -> str:
    """What comes before the names of the photos in one folder."""
    is_near = Path(photos).parts[:2] == folder.parts[:2]
    way = Path(os.path.relpath(photos, folder) if is_near else photos).as_posix()
    return "" if way == "." else f"{way.rstrip('/')}/"

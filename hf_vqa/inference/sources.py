"""The questions that `predict` answers: every one on every photo of a folder, or the rows of a table or dataset."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from hf_vqa.data.manifest import MANIFEST_FILE
from hf_vqa.data.opening import open_dataset
from hf_vqa.data.photo_paths import header_fault
from hf_vqa.data.question_lists import read_question_list
from hf_vqa.data.table import read_questions
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.columns import Columns
from hf_vqa.files.photo_folders import photos_in
from hf_vqa.inference.features import PHOTO_COLUMNS, located_rows
from hf_vqa.models.processing import Row
from hf_vqa.runtime.calls import checked_choices, checked_question

logger = logging.getLogger(__name__)

Rows = Callable[[], Iterable[Row]]  # each call starts a fresh stream
PHOTOS_AT_ONCE = 256


@dataclass(frozen=True)
class QuestionSource:
    """`count` checked rows, in parts that are encoded and answered one after another.

    `skipped` gathers the bad photos where they are to be left out, and is None where they are an error.
    Example: `question_source("photos", questions=["Is it raining?"]).count`.
    """

    parts: Callable[[], Iterable[Rows]]
    count: int
    skipped: Problems | None


def question_source(
    source: Any,
    split: str | None = None,
    images: str | Path | None = None,
    *,
    columns: Columns | None = None,
    questions: Path | Sequence[str | Row] | None = None,
    skip_bad_photos: bool = False,
) -> QuestionSource:
    """With `questions`, `source` is a folder of photos. Otherwise it is a table, or anything for `open_dataset`."""
    skipped = Problems("Skipped photos") if skip_bad_photos else None
    path = Path(source).expanduser() if isinstance(source, str | Path) else None
    if questions is not None:
        if path is None or not path.is_dir():
            raise InputError(f"{path or 'the data'}: is not a folder of photos, so it cannot be given questions")
        if split or images or columns:
            raise InputError("--split, --images and --columns are for tables and datasets, not a folder of photos")
        return _folder_source(path, _checked_questions(questions), skipped)
    if path and path.is_file():
        rows = read_questions(path, images, split, columns, skipped)
        return QuestionSource(lambda: [rows.__iter__], len(rows), skipped)
    try:
        dataset = open_dataset(source, images, columns, "predict")
    except InputError as error:
        if path and path.is_dir() and not (path / MANIFEST_FILE).exists():
            raise InputError(f"{error}\nTo ask about a folder of photos, add --question or --questions.") from error
        raise
    has_several = len(dataset.splits) > 1
    if split is None and has_several and "test" not in dataset.splits:
        raise InputError(f"{dataset.name}: choose one of its splits with --split: {', '.join(dataset.splits)}")
    chosen = split or ("test" if has_several else dataset.splits[0])
    if has_several and not split:
        logger.info(f"{dataset.name}: answering the test split. Choose another with --split.")

    def of_split() -> Iterator[Row]:
        named = {"split": chosen} if has_several else {}
        return (row | named for row in located_rows(dataset, chosen, [*PHOTO_COLUMNS, "question", "group", "choices"]))

    return QuestionSource(lambda: [of_split], dataset.num_rows(chosen), skipped)


def _checked_questions(questions: Path | Sequence[str | Row]) -> list[Row]:
    given = read_question_list(questions) if isinstance(questions, Path) else questions
    distinct = {}
    for one in [given] if isinstance(given, str) else given:
        row = one if isinstance(one, Mapping) else {"question": one}
        question, choices = checked_question(row.get("question")), checked_choices(row.get("choices"))
        distinct[question, *(choices or ())] = {"question": question, "choices": choices}
    if not distinct:
        raise InputError("there are no questions to ask")
    return list(distinct.values())


def _folder_source(folder: Path, questions: list[Row], skipped: Problems | None) -> QuestionSource:
    """Every header is checked first, so that a long run does not stop at a file that is no photo."""
    root, problems, bad, count = str(folder.resolve()), skipped or Problems(folder), set(), 0
    for photo in tqdm(photos_in(folder), "Checking photos", unit="photo", delay=2, leave=False, disable=None):
        if (shown := photo.encode(errors="replace").decode()) != photo:
            fault: str | None = "has a name that is not valid text; rename it"
        else:
            fault = header_fault(folder / photo)
        count += not fault
        if fault:
            bad.add(photo)
            problems.add(f"{shown} {fault}")
    if not (skipped and count):
        problems.raise_if_any("Add --skip-bad-photos to leave such photos out." if count else "")
    if not count:
        raise InputError(f"{folder}: holds no photos")

    def rows(photos: list[str]) -> Iterator[Row]:
        return ({"image": photo, "photo_root": root, **question} for photo in photos for question in questions)

    def parts() -> Iterator[Rows]:
        good = (photo for photo in photos_in(folder, quiet=True) if photo not in bad)
        while photos := list(islice(good, PHOTOS_AT_ONCE)):
            yield partial(rows, photos)

    return QuestionSource(parts, count * len(questions), skipped)

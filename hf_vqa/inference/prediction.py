"""Answering every row of a table or a dataset, into JSON Lines or a submission."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.table import read_questions
from hf_vqa.errors import InputError
from hf_vqa.files.writing import atomic_file
from hf_vqa.hardware import processes
from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.inference.features import PHOTO_COLUMNS, located_rows
from hf_vqa.models.base import VqaModel
from hf_vqa.models.processing import Row
from hf_vqa.models.scores import above_threshold
from hf_vqa.scoring.official_files import expected_ids
from hf_vqa.scoring.submissions import check_ids, write_submission

Rows = Callable[[], Iterator[Row]]
_OUR_OPENING = re.compile(  # of JSON Lines and of the two submissions, spaced as they are written here
    rb'{"question_id":.*,"answer":.*,"score":|'
    rb'\[\r?\n{"question_id": \d+, "answer": |\[\r?\n{"questionId": .*"prediction": '
)


def holds_other_work(out: Path) -> bool:
    """Whether writing to `out` would destroy anything but earlier predictions."""
    if not out.is_file():
        return False
    with out.open("rb") as file:
        opening = file.read(2**13)
    return bool(opening) and not _OUR_OPENING.match(opening)


def question_source(source: str, split: str | None, images: Path | None) -> Rows:
    """A table's rows, or those of a dataset's split. The function returned starts a fresh stream."""
    if Path(source).is_file() or (Path(source).suffix and not Path(source).exists()):
        root = str((images or Path(source).parent).resolve())
        return lambda: (row | {"photo_root": root} for row in read_questions(source, images, split))
    dataset = PreparedDataset.open(source, images)
    if split is None and len(dataset.splits) > 1 and "test" not in dataset.splits:
        raise InputError(f"{source}: choose one of its splits with --split: {', '.join(dataset.splits)}")
    chosen = split or ("test" if "test" in dataset.splits else dataset.splits[0])
    return lambda: located_rows(dataset, chosen, [*PHOTO_COLUMNS, "question", "group"])


def predict(
    model: VqaModel,
    processor: Any,
    rows: Rows,
    out: Path,
    *,
    features: Path | None = None,
    top_k: int = 1,
    threshold: float = 0,
    submission: str | None = None,
    questions: Path | None = None,
) -> int:
    """Writes one record for each row, in order, and returns their number. `out` appears only when it is complete."""
    if questions and not submission:
        raise InputError("--questions needs --submission")
    if submission:
        ids = (row["question_id"] for row in rows())
        check_ids(out, submission, ids, expected_ids(questions, submission) if questions else None)
    photos = photos_for(model, rows(), features)
    answered = answer_rows(model, processor, rows(), photos, top_k)
    if not processes().is_main_process:
        deque(answered, maxlen=0)
        return 0
    results = (
        (row, above_threshold(answers, threshold))
        for row, answers in tqdm(answered, "Answering", unit="question", delay=2)
    )
    if submission:
        return write_submission(
            out, submission, ((row["question_id"], answers[0]["answer"]) for row, answers in results)
        )
    count, encode = 0, msgspec.json.Encoder().encode
    with atomic_file(out) as partial, partial.open("wb") as file:
        for row, (best, *others) in results:
            record = {name: row[name] for name in ("question_id", "image_id", "question")} | best
            file.write(encode(record | {"runners_up": others} if top_k > 1 else record) + b"\n")
            count += 1
    return count

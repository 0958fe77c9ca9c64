"""Answering every row of a table or a dataset, into JSON Lines or a submission."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.table import read_questions
from hf_vqa.errors import InputError
from hf_vqa.files.outputs import OutputFile
from hf_vqa.hardware import processes
from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.inference.features import PHOTO_COLUMNS, located_rows
from hf_vqa.models.base import VqaModel
from hf_vqa.models.processing import Row
from hf_vqa.scoring.official_files import expected_ids
from hf_vqa.scoring.submissions import check_ids, write_submission

Rows = Callable[[], Iterator[Row]]
_SIGNATURE = (  # of JSON Lines and of the two submissions, spaced as they are written here
    rb'^(?:{"question_id":.*,"answer":.*,"score":|'
    rb'\[\r?\n{"question_id": \d+, "answer": |\[\r?\n{"questionId": .*"prediction": )'
)


def predictions_file(out: Path, overwrite: bool = False) -> OutputFile:
    return OutputFile(out, "predictions", overwrite, _SIGNATURE)


def question_source(source: str, split: str | None, images: Path | None) -> Rows:
    """A table's rows, or those of a dataset's split. The function returned starts a fresh stream."""
    if Path(source).is_file() or (Path(source).suffix and not Path(source).exists()):
        root = str((images or Path(source).parent).resolve())
        return lambda: (row | {"photo_root": root} for row in read_questions(source, images, split))
    dataset = PreparedDataset.open(source, images)
    if split is None and len(dataset.splits) > 1 and "test" not in dataset.splits:
        raise InputError(f"{source}: choose one of its splits with --split: {', '.join(dataset.splits)}")
    chosen = split or ("test" if "test" in dataset.splits else dataset.splits[0])
    return lambda: located_rows(dataset, chosen, [*PHOTO_COLUMNS, "question", "group", "choices"])


def predict(
    model: VqaModel,
    processor: Any,
    rows: Rows,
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
    """Writes one record for each row, in order, and returns their number. `out` appears only when it is complete."""
    if questions and not submission:
        raise InputError("--questions needs --submission")
    output = predictions_file(out, overwrite)
    output.check()
    if submission:
        ids = (row["question_id"] for row in rows())
        check_ids(out, submission, ids, expected_ids(questions, submission) if questions else None)
    photos = photos_for(model, rows(), features)
    asked = ({**row, "choices": row.get("choices") or choices} for row in rows()) if choices else rows()
    answered = answer_rows(
        model, processor, asked, photos, top_k, threshold=threshold, force_answer=force_answer or bool(submission)
    )
    if not processes().is_main_process:
        deque(answered, maxlen=0)
        return 0
    results = tqdm(answered, "Answering", unit="question", delay=2)
    if submission:
        output.make_way()
        pairs = ((row["question_id"], answers[0]["answer"]) for row, answers in results)
        count = write_submission(out, submission, pairs)
        output.remember(out)
        return count
    count, encode = 0, msgspec.json.Encoder().encode
    with output.writing() as partial, partial.open("wb") as file:
        for row, (best, *others) in results:
            record = {name: row[name] for name in ("question_id", "image_id", "question")} | best
            file.write(encode(record | {"runners_up": others} if top_k > 1 else record) + b"\n")
            count += 1
    return count

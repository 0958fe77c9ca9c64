"""`score table`: any models' answers, scored on a table or a dataset."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hf_vqa.data.answer_tables import AnswerFile, reference_rows
from hf_vqa.data.writing import Row
from hf_vqa.errors import InputError
from hf_vqa.files.columns import Columns
from hf_vqa.scoring.comparison import score_models
from hf_vqa.scoring.ids import IdCheck


def score_table(
    answers: str, predictions: Sequence[Path], split: str | None = None, columns: Columns | None = None
) -> dict[str, Any]:
    """The first file's scores, in percent. Those of any others are under `comparisons`, each against the first."""
    rows = reference_rows(answers, split, columns)
    files = [AnswerFile(path) for path in predictions]
    unlabelled = 0

    def answered() -> Iterator[tuple[Row, list[Row]]]:
        nonlocal unlabelled
        ids, labelled = IdCheck(), 0
        for row in rows:
            if not row["answers"]:
                unlabelled += 1
                continue
            labelled += 1
            ids.add(row["question_id"])
            if len(found := [one for file in files if (one := file.find(row))]) == len(files):
                yield row, found
        if not labelled:
            raise InputError(f"{answers}: has no rows with an answer{f' in split {split}' if split else ''}")
        ids.raise_if_faulty(answers)
        for file in files:
            file.raise_if_incomplete()

    first, *others = results = score_models(answered(), len(files))
    for result, file in zip(results, files, strict=True):
        result |= {"predictions": str(file.path), "ignored_predictions": file.unused, "unlabelled": unlabelled}
        if unlabelled:
            result["notes"].append(
                f"Questions left out, since they have no true answer, or an unchecked one: {unlabelled:,}."
            )
        if file.unused:
            result["notes"].append(f"Predictions ignored, since they are for other questions: {file.unused:,}.")
    return first | {"comparisons": others} if others else first

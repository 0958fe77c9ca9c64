"""A user's table of questions, as checked rows of the one schema."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from weakref import finalize

import msgspec

from hf_vqa.data.manifest import split_name
from hf_vqa.data.photo_paths import PhotoFinder
from hf_vqa.data.splits import hints_at_split, split_called
from hf_vqa.data.table_cells import ANSWER_SEPARATORS, exchanges, listed, mark_in, tidy_question
from hf_vqa.data.writing import Row, complete_row
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.cells import from_spreadsheet_safe
from hf_vqa.files.columns import Columns
from hf_vqa.files.tables import MissingColumnsError, Records, read_table
from hf_vqa.limits import MAX_QUESTION_CHARACTERS
from hf_vqa.text.normalisation import canonical_answer

logger = logging.getLogger(__name__)

REQUIRED_COLUMNS = ("image", "question")
TEXT_COLUMNS = ("question_id", "question_type", "answer_type", "split", "sheet")
# A sheet of predictions also has `box` and `group`. They are a model's output, so no table's are ever read as input.
OPTIONAL_COLUMNS = ("answer", "answers", "choices", "checked", "best_guess", *TEXT_COLUMNS)
_COLUMNS_ADVICE = (
    "Name the columns with --columns, as in `--columns image=img_name`. "
    "With no header, name them all in order, as in `--columns image question answer`."
)


@dataclass(frozen=True)
class QuestionTable:
    """A table of questions with its photos. `split` is for rows that name none, and `id_prefix` keeps ids apart.

    Example: `QuestionTable(Path("q.csv"), PhotoFinder(Path("photos"))).rows(Problems("q.csv"))`.
    """

    source: Path | Records
    photos: PhotoFinder
    columns: Columns | None = None
    split: str = ""
    id_prefix: str = ""

    def rows(self, problems: Problems, *, labelled: bool = False, quiet: bool = False) -> Iterator[Row]:
        """The good rows, with an absolute `image` and a `split` ("" if none is given). Each bad row is one problem.

        With `labelled`, answers are to be learnt or scored, so a row needs one and a model's guesses are left out.
        """
        only_checked = labelled and any(mark_in(cells.get("checked")) for _, cells in self._cells(Problems(""), True))
        counts: Counter[str] = Counter()
        sheets: dict[str, str | None] = {}
        for position, (number, cells) in enumerate(self._cells(problems, quiet), 1):
            place = f"sheet {cells['sheet']}, row {number}" if cells.get("sheet") else f"row {number}"
            if nested := [name for name in TEXT_COLUMNS if not isinstance(cells.get(name, ""), str)]:
                problems.add(f"{place}: the {nested[0]} must be one piece of text")
                continue
            if labelled and cells.get("checked") and mark_in(cells["checked"]) is None:
                problems.add(f"{place}: {cells['checked']!r:.40} under checked is no mark. Use x, yes, no or nothing")
                continue
            if labelled and (cause := _why_no_label(cells, only_checked)):
                counts[f"are left out, since {cause}"] += 1
                continue
            counts["are a model's guesses, and are taken as true since none is marked as checked"] += (
                labelled and "best_guess" in cells and not only_checked
            )
            if (sheet := cells.get("sheet", "")) not in sheets:
                sheets[sheet] = split_called(sheet)
            split = split_name(cells.get("split", "")) or sheets[sheet] or self.split
            question_id = cells.get("question_id") or f"{self.id_prefix}q{position}"
            turns = exchanges(cells["question"]) or [{}]
            for turn, said in enumerate(turns, 1):
                row, faults = self._row(cells | said, split, labelled)
                if faults:
                    problems.add(f"{place}: {'; '.join(faults)}")
                    continue
                counts["have an answer that is not among their choices"] += labelled and _is_not_offered(row)
                yield row | {"question_id": question_id if len(turns) == 1 else f"{question_id}-{turn}"}
        notes = [f"{count:,} of its rows {what}" for what, count in counts.items() if count]
        notes += [
            f"the sheet {sheet!r} makes no split, since its name is not just a split's"
            for sheet, split in sheets.items()
            if hints_at_split(sheet) and not split
        ]
        for note in notes * (not quiet):
            logger.warning(f"{self.source}: {note}.")

    def _cells(self, problems: Problems, quiet: bool) -> Iterator[tuple[int, dict[str, Any]]]:
        try:
            yield from read_table(
                self.source, REQUIRED_COLUMNS, OPTIONAL_COLUMNS, problems=problems, columns=self.columns, quiet=quiet
            )
        except MissingColumnsError as error:
            raise InputError(str(error) if "is empty." in str(error) else f"{error}\n{_COLUMNS_ADVICE}") from None

    def _row(self, cells: dict[str, Any], split: str, labelled: bool) -> tuple[Row, list[str]]:
        cells = {name: from_spreadsheet_safe(cell) if isinstance(cell, str) else cell for name, cell in cells.items()}
        image, photo_fault = self.photos.find(cells["image"])
        faults = [photo_fault] if photo_fault else []
        if not isinstance(question := cells["question"], str):
            return {}, [*faults, "the question must be one piece of text"]
        question = tidy_question(question)
        answer, answers = listed(cells.get("answer", "")), listed(cells.get("answers", ""), ANSWER_SEPARATORS)
        choices = listed(cells.get("choices", ""), ANSWER_SEPARATORS + ",")
        if not question:
            faults.append("the question is empty")
        if len(question) > MAX_QUESTION_CHARACTERS:
            faults.append(
                f"the question has {len(question):,} characters, and the limit is {MAX_QUESTION_CHARACTERS:,}"
            )
        for name, texts in [("answer", answer + answers), ("choices", choices)]:
            if not all(isinstance(text, str) for text in texts):
                faults.append(f"the {name} must be text, or a list of texts")
        if labelled and not re.fullmatch(r"test\w{0,50}", split):
            if split not in ("", "train", "validation"):
                faults.append(f"the split {cells['split']!r:.40} is not train, validation or test")
            elif not answer + answers and ("answer" in cells or "answers" in cells):
                faults.append("the answer is empty")
            elif not answer + answers:
                faults.append("there is no 'answer' or 'answers' column (name one with --columns answer=HEADING)")
        row = {
            "image": image,
            "question": question,
            "answer": answer[0] if len(answer) == 1 else None,
            "answers": answers or answer,
            "choices": choices or None,
            "question_type": cells.get("question_type") or None,
            "answer_type": cells.get("answer_type") or None,
            "split": split,
        }
        return row if faults else complete_row(row), faults


def _why_no_label(cells: dict[str, Any], only_checked: bool) -> str | None:
    mark = mark_in(cells.get("checked"))
    if mark is False or (only_checked and not mark):
        return "they are not marked as checked"
    if "best_guess" in cells and not cells.get("answer") and not cells.get("answers"):
        return "the model declined to answer and nobody filled the answer in"
    return None


def _is_not_offered(row: Row) -> bool:
    offered = map(canonical_answer, row["choices"] or ())
    return bool(row["choices"] and row["answer"]) and canonical_answer(row["answer"]) not in offered


class _SkippingFinder(PhotoFinder):
    """Gives a bad photo an empty path and no fault, and counts it once."""

    def __init__(self, folder: Path, skipped: Problems) -> None:
        super().__init__(folder)
        self._skipped, self._seen = skipped, set[int]()

    def find(self, cell: Any) -> tuple[str, None]:
        path, fault = super().find(cell)
        if fault and (identity := hash(repr(cell))) not in self._seen:
            self._seen.add(identity)
            self._skipped.add(fault)
        return "" if fault else path, None


class TableRows:
    """A table's checked rows, which wait on disk and can be gone through again, one pass at a time.

    Example: `len(read_questions("questions.csv"))`.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self._spool, self._count = TemporaryFile(), 0  # noqa: SIM115 (closed with this)
        finalize(self, self._spool.close)
        for row in rows:
            self._spool.write(msgspec.json.encode(row) + b"\n")
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        self._spool.seek(0)
        for line in self._spool:
            yield msgspec.json.decode(line)


def read_questions(
    path: str | Path,
    images: str | Path | None = None,
    split: str | None = None,
    columns: Columns | None = None,
    skipped: Problems | None = None,
) -> TableRows:
    """All the table's rows in order, checked or not. All faults are raised together.

    `image` is relative to `photo_root`: `images`, or else the table's folder. A photo outside it has an absolute path.
    With `skipped`, bad photos are counted there, and their rows are left out.
    """
    if not Path(path).exists():
        raise InputError(f"{path}: no such file")
    folder = Path(images or Path(path).parent)
    photos, problems = _SkippingFinder(folder, skipped) if skipped else PhotoFinder(folder), Problems(path)

    def located(row: Row) -> Row:
        image = row["image"].removeprefix(os.path.join(photos.folder, "")).replace(os.sep, "/")  # noqa: PTH118
        image_id = Path(image).name if row["image"] in photos.unpacked else image
        return row | {"image": image, "image_id": image_id, "photo_root": str(photos.folder)}

    every = QuestionTable(Path(path), photos, columns).rows(problems)
    rows = TableRows(
        located(row) for row in every if row["image"] and (not split or row["split"] == split_name(split))
    )
    problems.raise_if_any()
    if not rows:
        (skipped or problems).raise_if_any()
        raise InputError(
            f"{path}: has no rows in split {split}" if split else f"{path}: has a header and no questions"
        )
    return rows

"""Reads the two sides of `score table`: the true answers, and a model's. Neither needs the photos."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from hf_vqa.data.manifest import split_name
from hf_vqa.data.opening import open_dataset
from hf_vqa.data.splits import split_called
from hf_vqa.data.table_cells import ANSWER_SEPARATORS, exchanges, listed, mark_in
from hf_vqa.data.writing import Row, complete_row
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.cells import from_spreadsheet_safe
from hf_vqa.files.columns import Columns
from hf_vqa.files.tables import Rows, read_table
from hf_vqa.knowledge.facts import readable_relation
from hf_vqa.scoring.ids import IdCheck
from hf_vqa.scoring.predictions import ANSWER_COLUMNS, predicted_answer

_NAMING_COLUMNS = ("question_id", "image", "image_id", "question")
_TYPE_COLUMNS = ("question_type", "answer_type", "qtype")
_FACT_COLUMNS = ("facts", "reason")  # the second is HVQR's name
_TRUTH_COLUMNS = ("answer", "answers", "split", "sheet", "checked", "uses_knowledge", "KB")


def reference_rows(source: str, split: str | None = None, columns: Columns | None = None) -> Iterator[Row]:
    """The rows of a table, or of a dataset's split. That is its test split, as in `predict`, unless one is given."""
    if Path(source).is_file():
        return _table_rows(Path(source), split, columns)
    dataset = open_dataset(source, columns=columns, purpose="evaluate")
    if split is None and len(dataset.splits) > 1 and "test" not in dataset.splits:
        raise InputError(f"{source}: choose one of its splits with --split: {', '.join(dataset.splits)}")
    return dataset.rows(split or ("test" if "test" in dataset.splits else dataset.splits[0]))


def _table_rows(path: Path, split: str | None, columns: Columns | None) -> Iterator[Row]:
    problems = Problems(path)
    ways = [["answer"], ["answers"], ["conversations"]]
    optional = [*_NAMING_COLUMNS, *_TYPE_COLUMNS, *_FACT_COLUMNS, *_TRUTH_COLUMNS]
    marks = (mark_in(cells.get("checked")) for _, cells in _read(path, ways, optional, Problems(path), columns, True))
    only_checked = any(marks)  # the other rows of a reviewed sheet are still a model's guesses
    for position, (number, cells) in enumerate(_read(path, ways, optional, problems, columns), 1):
        own_split = split_name(_text(cells, "split")) or split_called(_text(cells, "sheet"))
        if split and own_split != split_name(split):
            continue
        key = _question_id(cells) or f"q{position}"  # as `predict` numbers such rows
        mark = mark_in(cells.get("checked"))
        turns = exchanges(cells.get("conversations")) or [{}]
        for turn, said in enumerate(turns, 1):
            row = _reference(cells | said, number, problems)
            row["question_id"] = key if len(turns) == 1 else f"{key}-{turn}"
            yield complete_row(row | {"answers": []} if mark is False or (only_checked and not mark) else row)
    problems.raise_if_any()


def _reference(cells: dict[str, Any], number: int, problems: Problems) -> Row:
    references = listed(cells.get("answers", ""), ANSWER_SEPARATORS) or listed(cells.get("answer", ""))
    if not all(isinstance(reference, str) for reference in references):
        problems.add(f"row {number}: the answer must be text, or a list of texts")
        references = []
    knowledge = _text(cells, "uses_knowledge") or _text(cells, "KB")
    return {name: _text(cells, name) or None for name in _TYPE_COLUMNS} | {
        "question": _text(cells, "question").replace("<image>", "").strip() or None,
        "image": _photo(cells),
        "image_id": _text(cells, "image_id") or _photo(cells) or None,
        "answers": references,
        "uses_knowledge": mark_in(knowledge),
        "facts": _facts(cells, number, problems),
    }


class AnswerFile:
    """A model's answers, found by a question's id or else by its photo and its words.

    `AnswerFile(Path("answers.csv")).find({"question_id": "7"})` gives that row, with its `answer` and `facts`.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.count = path, 0
        self._by_id: dict[str, Row] = {}
        self._by_question: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
        self._used: set[int] = set()
        self._found: list[str] = []
        self._missing: list[str] = []
        problems = self._problems = Problems(path)
        optional = [*_NAMING_COLUMNS, *ANSWER_COLUMNS, *_FACT_COLUMNS]
        for number, cells in _read(path, [["question_id"], ["image", "question"]], optional, problems):
            self._add(number, cells)
        problems.raise_if_any()
        if not self.count:
            raise InputError(f"{path}: holds no predictions")

    def _add(self, number: int, cells: dict[str, Any]) -> None:
        self.count += 1
        key, photo, question = _question_id(cells), _photo(cells), _text(cells, "question")
        answer = predicted_answer(cells)
        if answer is None:
            raise InputError(f"{self.path}: row {number} has no column named 'answer', 'prediction' or 'text'")
        if not isinstance(answer, str):
            self._problems.add(f"row {number}: has several values where one answer is needed")
        elif key in self._by_id:
            self._problems.add(f"row {number}: repeats the id {key[:40]!r} of row {self._by_id[key]['row']}")
        elif not (key or (photo and question)):
            self._problems.add(f"row {number}: has neither a question id, nor an image and a question")
        else:
            is_prompt = question in (cells.get("prompt"), cells.get("text"))  # which need not quote the question
            prediction = {"row": number, "place": self.count, "answer": answer, "image": photo}
            prediction |= {
                "question": "" if is_prompt else question,
                "facts": _facts(cells, number, self._problems),
            }
            if key:
                self._by_id[key] = prediction
            if photo and question:
                self._by_question[_path_parts(photo)[-1], _words(question)].append(prediction)

    def find(self, row: Row) -> Row | None:
        """The answer to a row. What is not found is kept for `raise_if_incomplete`."""
        key = row["question_id"]
        same_id = self._by_id.get(key)
        # Ids such as `q1` count rows, so two files may give one id to different questions.
        candidates = [same_id] if same_id and _agree(same_id, row) else self._same_question(row)
        if len({candidate["answer"] for candidate in candidates}) > 1:
            first, second, *_ = (candidate["row"] for candidate in candidates)
            self._problems.add(f"rows {first} and {second} answer the same question. Give each a question_id")
        elif candidates:
            self._used.update(candidate["place"] for candidate in candidates)
            self._found.append(key)
            return candidates[0]
        elif same_id:
            self._problems.add(f"row {same_id['row']}: the id {key[:40]!r} belongs to another question or photo")
        elif self._by_id:
            self._missing.append(key)
        else:
            self._problems.add(f"has no answer to {row.get('question')!r:.80} for {row.get('image')!r:.80}")
        return None

    def _same_question(self, row: Row) -> list[Row]:
        if not (photo := row.get("image") or row.get("image_id")) or not row.get("question"):
            return []
        parts = _path_parts(photo)
        named = self._by_question.get((parts[-1], _words(row["question"])), [])
        for is_close in (lambda name: name == photo, lambda name: _same_photo(name, photo)):
            if found := [one for one in named if is_close(one["image"])]:
                return found
        return []

    def raise_if_incomplete(self) -> None:
        if self._missing:
            check = IdCheck([*self._found, *self._missing])
            for key in dict.fromkeys([*self._found, *self._by_id]):
                check.add(key)
            check.raise_if_faulty(self.path)
        self._problems.raise_if_any("Every question needs a prediction. To score part of a table, give --split.")

    @property
    def unused(self) -> int:
        return self.count - len(self._used)


def _read(
    path: Path,
    ways: Sequence[list[str]],
    optional: Sequence[str],
    problems: Problems,
    columns: Columns | None = None,
    quiet: bool = False,
) -> Rows:
    """The table, by the first of these sets of required columns that it has."""
    errors = []
    for required in ways:
        others = [name for name in optional if name not in required]
        rows = read_table(path, required, others, problems=problems, columns=columns, quiet=quiet)
        try:
            first = list(islice(rows, 1))
        except InputError as error:
            errors.append(error)
        else:
            return ((number, _as_typed(cells)) for number, cells in chain(first, rows))
    raise errors[0]


def _as_typed(cells: dict[str, Any]) -> dict[str, Any]:
    return {name: from_spreadsheet_safe(cell) if isinstance(cell, str) else cell for name, cell in cells.items()}


def _text(cells: dict[str, Any], column: str) -> str:
    return cell if isinstance(cell := cells.get(column), str) else ""


def _question_id(cells: dict[str, Any]) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", _text(cells, "question_id"))  # pandas writes 12 as 12.0


def _photo(cells: dict[str, Any]) -> str:
    return _text(cells, "image") or _text(cells, "image_id")


def _words(question: str) -> str:
    return " ".join(re.findall(r"\w+", question.casefold()))


def _path_parts(photo: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", photo) if part not in ("", ".", "..")] or [photo]


def _same_photo(first: str, second: str) -> bool:
    """The two files may start their paths from different folders."""
    return all(a == b for a, b in zip(_path_parts(first)[::-1], _path_parts(second)[::-1], strict=False))


def _agree(prediction: Row, row: Row) -> bool:
    """Whether nothing tells that they are about different questions. A photo's bare id says too little."""
    questions, photos = (prediction["question"], row.get("question")), (prediction["image"], row.get("image"))
    if all(questions) and _words(row["question"]) not in _words(prediction["question"]):
        return False
    return not all(photo and Path(photo).suffix for photo in photos) or _same_photo(prediction["image"], row["image"])


def _facts(cells: dict[str, Any], number: int, problems: Problems) -> list[list[str]] | None:
    """Triplets as lists, or as HVQR's objects. A `reason` in prose is no list, and is left alone."""
    cell = cells.get("facts", cells.get("reason") if isinstance(cells.get("reason"), list) else None)
    if cell is None:
        return None
    try:
        items = json.loads(cell or "[]") if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        items = None
    facts = []
    for item in items if isinstance(items, list) else [None]:
        match item:
            case [str(a), str(r), str(b)] | {"e1_label": str(a), "r": str(r), "e2_label": str(b)}:
                facts.append([a, readable_relation(r), b])
            case _:
                problems.add(f'row {number}: the facts must be a JSON list such as [["cup", "on", "desk"]]')
                break
    return facts

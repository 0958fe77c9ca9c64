"""A user's table of questions, as checked rows of the one schema."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_vqa.data.manifest import split_name
from hf_vqa.data.photo_paths import PhotoFinder
from hf_vqa.data.splits import split_called, split_in_name
from hf_vqa.data.writing import Row, complete_row
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.tables import read_table
from hf_vqa.limits import MAX_QUESTION_CHARACTERS

REQUIRED_COLUMNS = ("image", "question")
TEXT_COLUMNS = ("question_id", "question_type", "answer_type", "split", "sheet")

_ITEM = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|-?\d+(?:\.\d+)?"""
_TYPED_LIST = re.compile(rf"\[\s*(?:(?>{_ITEM})[\s,]*+)*+\]")  # as JSON, Python or NumPy print one


def read_questions(path: str | Path, images: str | Path | None = None, split: str | None = None) -> Iterator[Row]:
    """The table's rows in order. All faults are raised together, before the first row is given.

    `image` is relative to `images`, which defaults to the table's folder; a photo outside it has an absolute path.
    """
    path = Path(path)
    photos = PhotoFinder(Path(images)) if images else photos_beside(path)
    problems = Problems(path)

    def rows() -> Iterator[Row]:
        return (row for row in checked_rows(path, photos, problems) if not split or row["split"] == split_name(split))

    count = sum(1 for _ in rows())
    problems.raise_if_any()
    if not count:
        raise InputError(
            f"{path}: has no rows in split {split}" if split else f"{path}: has a header and no questions"
        )
    return (with_photo_under(photos.folder, row) for row in rows())


def photos_beside(table: Path) -> PhotoFinder:
    if not table.exists():
        raise InputError(f"{table}: no such file")
    return PhotoFinder(table.parent)


def with_photo_under(root: Path, row: Row) -> Row:
    """The path is the photo's id, so that two photos with one name stay apart."""
    image = row["image"].removeprefix(str(root).rstrip(os.sep) + os.sep).replace(os.sep, "/")
    return row | {"image": image, "image_id": image}


def checked_rows(
    path: Path, photos: PhotoFinder, problems: Problems, *, for_training: bool = False, part: int | None = None
) -> Iterator[Row]:
    """The good rows, with an absolute `image` and a `split` ("" if none is given). Each bad row is one problem.

    `part` numbers a table that is one of several. Its name, like a sheet's, may then give the split: `test.csv`.
    """
    id_prefix, file_split = ("", "") if part is None else (f"t{part}", split_in_name(path.stem) or "")
    table = read_table(path, REQUIRED_COLUMNS, ("answer", "answers", *TEXT_COLUMNS), problems=problems)
    for position, (number, cells) in enumerate(table, 1):
        place = f"sheet {cells['sheet']}, row {number}" if cells.get("sheet") else f"row {number}"
        if nested := [name for name in (*REQUIRED_COLUMNS, *TEXT_COLUMNS) if not isinstance(cells.get(name, ""), str)]:
            problems.add(f"{place}: the {nested[0]} must be one piece of text")
            continue
        image, photo_fault = photos.find(cells["image"])
        question = " ".join(cells["question"].replace("\0", "").split())
        split = split_name(cells.get("split", "")) or split_called(cells.get("sheet", "")) or file_split
        answer, answers = _answers(cells.get("answer", "")), _answers(cells.get("answers", ""))
        faults = []
        if photo_fault:
            faults.append(
                f"the photo {cells['image']!r:.200} {photo_fault}" if cells["image"] else "no image is named"
            )
        if not question:
            faults.append("the question is empty")
        if len(question) > MAX_QUESTION_CHARACTERS:
            faults.append(
                f"the question has {len(question):,} characters, and the limit is {MAX_QUESTION_CHARACTERS:,}"
            )
        if not all(isinstance(reference, str) for reference in answer + answers):
            faults.append("the answer must be text, or a list of texts")
        if for_training and not re.fullmatch(r"test\w{0,50}", split):
            if split not in ("", "train", "validation"):
                faults.append(f"the split {cells['split']!r:.40} is not train, validation or test")
            elif not answer + answers:
                has_column = "answer" in cells or "answers" in cells
                faults.append("the answer is empty" if has_column else "there is no 'answer' or 'answers' column")
        if faults:
            problems.add(f"{place}: {'; '.join(faults)}")
            continue
        yield complete_row(
            {
                "question_id": cells.get("question_id") or f"{id_prefix}q{position}",
                "image": image,
                "question": question,
                "answer": answer[0] if len(answer) == 1 else None,
                "answers": answers or answer,
                "question_type": cells.get("question_type") or None,
                "answer_type": cells.get("answer_type") or None,
                "split": split,
            }
        )


def _answers(cell: Any) -> list[Any]:
    """Only a list holds several answers: `red, white` is one."""
    if isinstance(cell, str) and _TYPED_LIST.fullmatch(cell):
        cell = [_unquoted(item) for item in re.findall(_ITEM, cell)]
    items = cell if isinstance(cell, list) else [cell]
    references = (item.get("answer", item) if isinstance(item, dict) else item for item in items)  # VQA's own form
    return [reference for reference in references if reference != ""]


def _unquoted(item: str) -> str:
    if item[0] not in "\"'":
        return item
    try:
        text = ast.literal_eval(item.replace("\\/", "/"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16").strip()  # JSON escapes an emoji in two halves
    except (SyntaxError, ValueError):
        return item[1:-1].strip()

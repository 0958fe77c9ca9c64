"""A file of questions that are to be asked of every photo."""

from pathlib import Path
from typing import Any

from hf_vqa.data.table_cells import ANSWER_SEPARATORS, listed, tidy_question
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.cells import from_spreadsheet_safe
from hf_vqa.files.delimited import text_encoding
from hf_vqa.files.tables import MissingColumnsError, read_table
from hf_vqa.limits import MAX_CHOICES, MAX_QUESTION_CHARACTERS


def read_question_list(path: Path) -> list[dict[str, Any]]:
    """From a table with `question` and perhaps `choices`, or a `.txt` file with a question on each line."""
    if not path.is_file():
        raise InputError(f"{path}: no such file of questions")
    problems, questions = Problems(path), []
    try:
        rows = list(read_table(path, ["question"], ["choices"], problems=problems))
    except MissingColumnsError:
        if path.suffix.lower() != ".txt":
            raise
        lines = enumerate(path.read_text(text_encoding(path)).splitlines(), 1)
        rows = [(number, {"question": line.strip()}) for number, line in lines if line.strip()]
    for number, cells in rows:
        question, choices = cells["question"], listed(cells.get("choices", ""), ANSWER_SEPARATORS + ",")
        if not isinstance(question, str) or not 0 < len(question) <= MAX_QUESTION_CHARACTERS:
            problems.add(f"row {number}: the question must be text of 1 to {MAX_QUESTION_CHARACTERS:,} characters")
        elif len(choices) > MAX_CHOICES or not all(isinstance(choice, str) for choice in choices):
            problems.add(f"row {number}: the choices must be a list of at most {MAX_CHOICES:,} texts")
        else:
            questions.append({"question": tidy_question(from_spreadsheet_safe(question)), "choices": choices or None})
    problems.raise_if_any()
    if not questions:
        raise InputError(f"{path}: holds no questions")
    return questions

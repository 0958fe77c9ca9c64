"""A sheet of a model's answers, opened so that a person can check and correct them."""

import json
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from hf_vqa.errors import InputError
from hf_vqa.files.cells import from_spreadsheet_safe
from hf_vqa.files.columns import WantedColumns
from hf_vqa.files.sheet_editing import CsvEditor, Editor, JsonLinesEditor, WorkbookEditor
from hf_vqa.files.writing import atomic_file

# Every sheet that `predict` writes starts with these. The table reader knows a sheet by its `best_guess`.
SHEET_COLUMNS = (
    *("image", "question", "answer", "checked", "score", "best_guess", "note"),
    *("choices", "group", "box", "boxes"),
)
_EDITORS: dict[str, Any] = {".csv": CsvEditor, ".tsv": CsvEditor, ".xlsx": WorkbookEditor, ".jsonl": JsonLinesEditor}


class SheetChangedError(InputError):
    """Another program saved the sheet after it was opened. Open it again."""


class Sheet:
    """A CSV, xlsx or JSON Lines sheet. `rows` holds the text of every one of `SHEET_COLUMNS`, "" where there is none.

    A change is saved at once, whole or not at all. The user's other columns, sheets and formatting are kept.

    Example:
        sheet = Sheet(Path("sheet.csv"))
        least_sure = min(range(len(sheet.rows)), key=lambda at: sheet.answer(at)["score"])
        sheet.change(least_sure, answer="red", checked="x")
    """

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{path}: no such sheet")
        if path.suffix.lower() not in _EDITORS:
            raise InputError(f"{path}: a sheet's name must end in {', '.join(_EDITORS)}")
        self.path, self._lock, self._version = path, Lock(), _version(path)
        self._editor: Editor = _EDITORS[path.suffix.lower()](path, WantedColumns(SHEET_COLUMNS[:2], SHEET_COLUMNS[2:]))
        self._numbers = list(self._editor.rows)
        self.rows = [
            {name: from_spreadsheet_safe(cells.get(name, "")) for name in SHEET_COLUMNS}
            for cells in self._editor.rows.values()
        ]

    def answer(self, at: int) -> dict[str, Any]:
        """A row as a model gives it, with boxes as fractions of the photo. An unreadable score or box is left out."""
        row, score = self.rows[at], 0.0
        with suppress(ValueError):
            score = float(row["score"].replace(",", "."))  # as Excel saves it in many countries
        boxes = _parsed(row["boxes"])
        return {name: row[name] for name in ("best_guess", "note", "group") if row[name]} | {
            "answer": row["answer"] or None,
            "score": score if 0 <= score <= 1 else 0.0,
            "box": box if _is_box(box := _parsed(row["box"])) else None,
            "boxes": list(filter(_is_box, boxes)) if isinstance(boxes, list) else [],
        }

    def change(self, at: int, **cells: str) -> None:
        """Saves new text in `rows[at]`. A column that the sheet lacks is added."""
        with self._lock:
            if _version(self.path) != self._version:
                raise SheetChangedError(f"{self.path}: was changed by another program. Open it again.")
            earlier = {name: self.rows[at][name] for name in cells}
            self._editor.set(self._numbers[at], cells)
            try:
                with atomic_file(self.path) as partial:
                    self._editor.write(partial)
                    partial.chmod(self.path.stat().st_mode)
            except BaseException:
                self._editor.set(self._numbers[at], earlier)
                raise
            self._version = _version(self.path)
            self.rows[at] |= cells


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _parsed(cell: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    return None


def _is_box(box: Any) -> bool:
    return isinstance(box, list) and len(box) == 4 and all(isinstance(edge, int | float) for edge in box)

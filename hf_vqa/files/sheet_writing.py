"""Writes records as CSV, an Excel workbook or JSON Lines, one at a time. Text stays text, and is never a formula."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from hf_vqa.files.cells import spreadsheet_safe

Record = Mapping[str, Any]
GRID_ENDINGS = (".csv", ".tsv", ".xlsx")
MAX_WORKBOOK_ROWS = 2**20 - 1  # below the header

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_WIDTHS = {"image": 36, "question": 44, "answer": 18, "best_guess": 18, "note": 36, "choices": 24}  # in characters


def write_records(path: Path, ending: str, columns: Sequence[str], records: Iterable[Record]) -> None:
    """`ending` chooses the format. JSON Lines keeps each record whole, and the others keep its `columns`."""
    if ending == ".xlsx":
        _write_workbook(path, columns, records)
    elif ending in GRID_ENDINGS:
        with path.open("w", encoding="utf-8-sig", newline="") as text:  # without the mark, Excel garbles accents
            writer = csv.writer(text, delimiter="\t" if ending == ".tsv" else ",")
            writer.writerow(columns)
            writer.writerows([spreadsheet_safe(cell_text(row.get(name))) for name in columns] for row in records)
    else:
        with path.open("wb") as file:
            file.writelines(msgspec.json.encode(record) + b"\n" for record in records)


def cell_text(value: Any) -> str:
    """Anything but text is written as JSON, with four decimals."""
    if isinstance(value, str):
        return value
    return "" if value in (None, []) else json.dumps(_rounded(value), ensure_ascii=False)


def workbook_text(text: str) -> str:
    """With Excel's escapes for the characters that XML cannot hold."""
    return _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_rounded, value))
    return round(value, 4) if isinstance(value, float) else value


def _write_workbook(path: Path, columns: Sequence[str], records: Iterable[Record]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("answers")
    sheet.freeze_panes = "A2"
    for number, name in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(number)].width = _WIDTHS.get(name, 12)

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return _rounded(value)
        text = WriteOnlyCell(sheet, workbook_text(cell_text(value)) or None)
        text.data_type, text.number_format = "s", "@"  # the format also keeps a correction such as 1/2 as typed
        return text

    with closing(sheet):  # left open by an interruption, it would print a traceback at exit
        sheet.append(list(map(cell, columns)))
        for record in records:
            sheet.append([cell(record.get(name)) for name in columns])
    workbook.save(path)

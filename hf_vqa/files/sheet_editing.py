"""Changes cells of a CSV, Excel or JSON Lines file, and leaves all else in it as it was."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

from hf_vqa.errors import InputError
from hf_vqa.files.cells import spreadsheet_safe
from hf_vqa.files.columns import WantedColumns
from hf_vqa.files.delimited import SEPARATORS, Line, delimited_lines, text_encoding
from hf_vqa.files.sheet_writing import cell_text, workbook_text
from hf_vqa.files.tables import HEADER_SEARCH_ROWS
from hf_vqa.files.workbooks import workbook_sheets

_CELL = re.compile(rb'<c\b(?=[^>]*\br="([A-Z]+)\d+")(?:(?=[^>]*?(\ss="\d+")))?[^>]*?(?:/>|>.*?</c>)', re.DOTALL)


class Editor:
    """A file held in memory. `rows` has the text of the wanted columns, by the row number that an editor shows.

    Example: `CsvEditor(Path("sheet.csv"), WantedColumns(["image"], ["answer"])).set(2, {"answer": "red"})`.
    """

    rows: dict[int, dict[str, str]]

    def set(self, number: int, cells: Mapping[str, str]) -> None:
        raise NotImplementedError

    def write(self, path: Path) -> None:
        raise NotImplementedError


class JsonLinesEditor(Editor):
    """An `Editor` of a record on each line."""

    def __init__(self, path: Path, wanted: WantedColumns) -> None:
        self._lines, self._wanted, self.rows = path.read_bytes().splitlines(keepends=True), wanted, {}
        for number, line in enumerate(self._lines, 1):
            if line.strip():
                try:
                    keys = self._keys(record := json.loads(line))
                    self.rows[number] = {name: cell_text(record[keys[name]]) for name in (*wanted.required, *keys)}
                except (ValueError, KeyError, TypeError):
                    needed = " and ".join(wanted.required)
                    raise InputError(f"{path}: row {number}: is not a JSON object with {needed}") from None

    def _keys(self, record: dict[str, Any]) -> dict[str, str]:
        keys = list(record)
        return {name: keys[at] for name, at in self._wanted.locate(keys).items()}

    def set(self, number: int, cells: Mapping[str, str]) -> None:
        keys = self._keys(record := json.loads(self._lines[number - 1]))
        record |= {keys.get(name, name): text or None for name, text in cells.items()}
        self._lines[number - 1] = json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"

    def write(self, path: Path) -> None:
        path.write_bytes(b"".join(self._lines))


class _GridEditor(Editor):
    def _read(self, path: Path, wanted: WantedColumns, lines: list[Line]) -> None:
        header = _header(lines, wanted)
        if header is None:
            raise InputError(f"{path}: has no columns named {' and '.join(wanted.required)}")
        if faulty := next((line for line in lines if line.fault), None):
            raise InputError(f"{path}: row {faulty.number}: {faulty.fault}")
        self._header_number, self._positions = header.number, wanted.locate(header.cells)
        self._width = max(len(line.cells) for line in lines)
        self.rows = {
            line.number: {name: line.cells[at] if at < len(line.cells) else "" for name, at in self._positions.items()}
            for line in lines
            if line.number > header.number and line.cells != header.cells
        }

    def set(self, number: int, cells: Mapping[str, str]) -> None:
        for name in cells:
            if name not in self._positions:
                self._set_at(self._header_number, {self._width: name})
                self._positions[name], self._width = self._width, self._width + 1
        self._set_at(number, {self._positions[name]: text for name, text in cells.items()})

    def _set_at(self, number: int, cells: dict[int, str]) -> None:
        raise NotImplementedError


def _header(lines: Iterable[Line], wanted: WantedColumns) -> Line | None:
    return next((line for line in islice(lines, HEADER_SEARCH_ROWS) if not wanted.missing(line.cells)), None)


class CsvEditor(_GridEditor):
    """An `Editor` that keeps the file's separator, and its encoding while that can hold the text."""

    def __init__(self, path: Path, wanted: WantedColumns) -> None:
        self._encoding = text_encoding(path)
        fitting = (mark for mark in SEPARATORS if _header(delimited_lines(path, self._encoding, mark), wanted))
        self._separator = next(fitting, ",")
        lines = list(delimited_lines(path, self._encoding, self._separator))
        self._read(path, wanted, lines)
        with path.open(encoding=self._encoding, newline="") as text:
            self._lines = text.readlines()
        starts = [line.number for line in lines]
        self._ends = dict(zip(starts, [*starts[1:], len(self._lines) + 1], strict=True))
        self._cells = {line.number: line.cells for line in lines}

    def _set_at(self, number: int, cells: dict[int, str]) -> None:
        row = self._cells[number]
        row += [""] * (max(cells) + 1 - len(row))
        for at, text in cells.items():
            row[at] = spreadsheet_safe(text)
        csv.writer(line := io.StringIO(), delimiter=self._separator).writerow(row)
        end = self._ends[number]  # a cell may span lines, and the later rows must keep their numbers
        self._lines[number - 1 : end - 1] = [line.getvalue(), *[""] * (end - number - 1)]

    def write(self, path: Path) -> None:
        try:
            path.write_bytes("".join(self._lines).encode(self._encoding))
        except UnicodeEncodeError:
            path.write_bytes("".join(self._lines).encode("utf-8-sig"))


class WorkbookEditor(_GridEditor):
    """An `Editor` of the first sheet that has the columns.

    It edits the sheet's XML, since openpyxl would take many seconds over each change, and drop pictures and charts.
    """

    def __init__(self, path: Path, wanted: WantedColumns) -> None:
        sheets = [list(lines) for _, lines in workbook_sheets(path)]
        chosen = next((at for at, lines in enumerate(sheets) if _header(lines, wanted)), 0)
        self._read(path, wanted, sheets[chosen])
        with ZipFile(path) as archive:
            self._parts = {name: archive.read(name) for name in archive.namelist()}
        self._path, self._part = path, self._visible_parts()[chosen]
        # The recorded size is optional, and would hide an added column from some readers.
        self._parts[self._part] = re.sub(rb"<dimension\b[^>]*/>", b"", self._parts[self._part], count=1)

    def _visible_parts(self) -> list[str]:
        targets = {
            link.get("Id"): link.get("Target") for link in fromstring(self._parts["xl/_rels/workbook.xml.rels"])
        }
        sheets = fromstring(self._parts["xl/workbook.xml"]).iterfind("{*}sheets/{*}sheet")
        visible = (sheet.attrib for sheet in sheets if sheet.get("state", "visible") == "visible")
        ids = (value for attributes in visible for name, value in attributes.items() if name.endswith("}id"))
        return [f"xl/{str(targets[link]).removeprefix('/xl/')}" for link in ids]

    def _set_at(self, number: int, cells: dict[int, str]) -> None:
        from openpyxl.utils import get_column_letter

        xml = self._parts[self._part]
        row = re.search(rb'<row r="%d"[^>]*>(.*?)</row>' % number, xml, re.DOTALL)
        if row is None or _CELL.sub(b"", row[1]).strip():
            raise InputError(f"{self._path}: row {number} cannot be changed in this workbook. Save it as CSV.")
        found = {cell[1]: cell for cell in _CELL.finditer(row[1])}
        kept = {letters: cell[0] for letters, cell in found.items()}
        for at, text in cells.items():
            letters = get_column_letter(at + 1).encode()
            if re.search(rb"<f\b", kept.get(letters, b"")):
                raise InputError(
                    f"{self._path}: cell {letters.decode()}{number} holds a formula, so it is not changed"
                )
            style = letters in found and found[letters][2]
            content = b'<is><t xml:space="preserve">%s</t></is>' % escape(workbook_text(text)).encode()
            kept[letters] = b'<c r="%s%d"%s t="inlineStr">%s</c>' % (letters, number, style or b"", content)
        ordered = b"".join(kept[letters] for letters in sorted(kept, key=lambda letters: (len(letters), letters)))
        self._parts[self._part] = xml[: row.start(1)] + ordered + xml[row.end(1) :]

    def write(self, path: Path) -> None:
        with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in self._parts.items():
                archive.writestr(name, content)

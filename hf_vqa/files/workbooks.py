"""The visible sheets of Excel and OpenDocument workbooks, with each cell as the text that it shows."""

import io
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import IO
from xml.etree.ElementTree import Element, ParseError, parse
from zipfile import BadZipFile, ZipFile

from hf_vqa.errors import InputError
from hf_vqa.files.cell_formats import shown_text
from hf_vqa.files.delimited import Line
from hf_vqa.files.sources import Source, open_binary, plain_name

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
Grid = dict[int, list[str]]  # by row number

_TABLE, _TEXT, _STYLE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{part}:1.0}}" for part in ("table", "text", "style")
)


class UnreadableCell(str):
    """Stands for a cell whose shown text is unknown, and says why. It is a fault only in a column that is read."""


def workbook_sheets(path: Source) -> Iterator[tuple[str, Iterator[Line]]]:
    """Each sheet's name, which is empty for a lone sheet, and its rows that are not blank."""
    from python_calamine import CalamineError

    with open_binary(path) as stream:
        content = io.BytesIO(stream.read())
    name = plain_name(path)
    try:
        sheets = _open_document(content) if name.endswith(".ods") else _excel(content, name.endswith(("x", "m")))
    except (CalamineError, BadZipFile, ParseError, KeyError, ValueError, OSError) as error:
        raise InputError(f"{path}: is not a readable workbook ({error})") from error
    for title, grid in sheets.items():
        lines = [Line(number, cells) for number, cells in grid.items() if any(cells)]
        yield title if len(sheets) > 1 else "", iter(lines)


def _excel(content: IO[bytes], has_formats: bool) -> dict[str, Grid]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    workbook, sheets = CalamineWorkbook.from_filelike(content), {}
    for name in (sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible):
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        values = sheet.to_python(skip_empty_area=False)
        has_numbers = any(not isinstance(value, str) for row in values for value in row)
        formats = _number_formats(content, name) if has_formats and has_numbers else {}
        grid = []
        for row, cells in enumerate(values):
            grid.append([_cell(value, *formats.get((row, at), ("General", ""))) for at, value in enumerate(cells)])
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for shown in grid[top + 1 : bottom + 1]:  # one photo's cell, merged beside its questions
                shown[left : left + 1] = grid[top][left : left + 1]
        sheets[name] = dict(enumerate(grid, 1))
    return sheets


def _cell(value: object, number_format: str, address: str) -> str:
    if (text := shown_text(value, number_format)) is not None:
        return text
    return UnreadableCell(f"cell {address} holds {value} in the format {number_format!r}. Type it as text")


def _number_formats(content: IO[bytes], sheet: str) -> dict[tuple[int, int], tuple[str, str]]:
    """The format and address of each cell that has a format, which calamine does not give."""
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"), closing(load_workbook(content, read_only=True)) as workbook:
        workbook[sheet].reset_dimensions()  # some programs record them wrongly
        return {
            (cell.row - 1, cell.column - 1): (cell.number_format, cell.coordinate)
            for row in workbook[sheet].iter_rows()
            for cell in row
            if cell.value is not None and cell.number_format != "General"
        }


def _open_document(content: IO[bytes]) -> dict[str, Grid]:
    """This format stores the shown text and the merges, neither of which calamine gives."""
    with ZipFile(content) as archive:
        document = parse(archive.open("content.xml"))
    hidden = {
        style.get(f"{_STYLE}name")
        for style in document.iter(f"{_STYLE}style")
        if style.find(f"*[@{_TABLE}display='false']") is not None
    }
    sheets = (sheet for sheet in document.iter(f"{_TABLE}table") if sheet.get(f"{_TABLE}style-name") not in hidden)
    return {sheet.get(f"{_TABLE}name", ""): _open_document_grid(sheet) for sheet in sheets}


def _open_document_grid(sheet: Element) -> Grid:
    grid: Grid = {}
    merged: dict[int, tuple[str, int]] = {}  # by column: a merged cell's text, and the first row below it
    number = 1
    for row in sheet.iter(f"{_TABLE}table-row"):
        cells: list[str] = []
        for cell in row:
            text, end = merged.get(len(cells), ("", 0))
            if number >= end:
                text = "\n".join(map(_paragraph, cell.findall(f"{_TEXT}p"))).strip()
                merged[len(cells)] = text, number + int(cell.get(f"{_TABLE}number-rows-spanned", 1))
            cells.append(text)
            for _ in range(1, int(cell.get(f"{_TABLE}number-columns-repeated", 1))):
                above, end = merged.get(len(cells), ("", 0))
                cells.append(above if number < end else text if cell.tag == f"{_TABLE}table-cell" else "")
        while cells and not cells[-1]:
            cells.pop()
        repeats = int(row.get(f"{_TABLE}number-rows-repeated", 1))
        grid |= {at: list(cells) for at in range(number, number + repeats if cells else 0)}
        number += repeats
    return grid


def _paragraph(element: Element) -> str:
    if element.tag in (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break"):
        return " " * int(element.get(f"{_TEXT}c", 1))
    return (element.text or "") + "".join(_paragraph(part) + (part.tail or "") for part in element)

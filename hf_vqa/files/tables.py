"""Reads tables as people and their programs save them. Cells stay text, so `NA`, `007` and `1.0` survive."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.sources import Source, json_is_list, json_items, open_binary, open_text, plain_name

Rows = Iterator[tuple[int, dict[str, Any]]]
Lines = Iterator[tuple[int, list[str]]]
Sheets = Iterator[tuple[str, Lines]]

SEPARATORS = ",\t;|"
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
HEADER_SEARCH_ROWS = 100
OTHER_COLUMN_NAMES = {"image": ("imagepath", "imagefile", "imagename", "filename", "photo", "picture")}


def read_table(
    path: Source, required: Sequence[str], optional: Sequence[str] = (), *, problems: Problems | None = None
) -> Rows:
    """Streams (row number as the user sees it, {column: cell}) from CSV, TSV, JSON, JSON Lines, Parquet or Excel.

    Cells are stripped text, or lists or dicts of text where the format nests. An empty cell is "", and an optional
    column that the table lacks has no key. Malformed rows go to `problems`, or else are raised together at the end.
    Where a file holds several tables, the optional column `sheet` gives each one's name.
    """
    faults = problems or Problems(path)
    name = plain_name(path)
    if name.endswith(WORKBOOKS):
        yield from _grid_rows(path, _sheets(path), required, optional, faults)
    elif name.endswith((".parquet", ".pq")):
        yield from _record_rows(path, _parquet_records(path), required, optional, faults)
    elif name.endswith((".json", ".jsonl", ".ndjson")):
        yield from _record_rows(path, _json_records(path, required, faults), required, optional, faults)
    else:
        readings = (("", _separated_lines(path, separator)) for separator in SEPARATORS)
        yield from _grid_rows(path, readings, required, optional, faults)
    if problems is None:
        faults.raise_if_any()


def _text(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.strip().encode(errors="replace").decode()  # JSON can hold half an emoji, which cannot be stored
    if isinstance(cell, list):
        return [_text(part) for part in cell]
    if isinstance(cell, dict):
        return {key: _text(part) for key, part in cell.items()}
    if cell is None or cell != cell:  # pandas writes NaN for an empty cell
        return ""
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


@lru_cache(maxsize=1024)
def _plain(heading: str) -> str:
    """`Question ID`, `questionId` and `question_id` are one heading."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def _locate(headings: Iterable[str], columns: Iterable[str]) -> dict[str, int]:
    plain = [_plain(heading) for heading in headings]
    positions: dict[str, int] = {}
    for column in columns:
        for name in (_plain(column), *OTHER_COLUMN_NAMES.get(column, ())):
            if name in plain:
                positions.setdefault(column, plain.index(name))
    return positions


def _missing_columns(path: Source, headings: Sequence[str], required: Sequence[str]) -> InputError:
    if not headings:
        return InputError(f"{path}: is empty. A table with the columns {', '.join(required)} is needed.")
    missing = [repr(column) for column in required if not _locate(headings, [column])]
    found = ", ".join(repr(heading[:40]) for heading in headings[:12])
    advice = " Save it as UTF-8." if "\0" in "".join(headings) else ""
    return InputError(f"{path}: has no column named {' or '.join(missing)} (found {found}).{advice}")


def _grid_rows(
    path: Source, readings: Sheets, required: Sequence[str], optional: Sequence[str], problems: Problems
) -> Rows:
    """Reads each sheet that has the columns, or text under the one separator that reveals them."""
    nearest: list[str] = []
    found = False
    for sheet, lines in readings:
        for _, cells in islice(lines, HEADER_SEARCH_ROWS):  # titles and notes may precede the header
            if len(_locate(cells, required)) == len(required):
                found = True
                origin = {"sheet": sheet} if sheet and "sheet" in optional else {}
                rows = _rows_under(path, cells, lines, [*required, *optional], problems)
                yield from ((number, row | origin) for number, row in rows)
                if not plain_name(path).endswith(WORKBOOKS):
                    return
                break
            nearest = max(nearest, cells, key=lambda row: (len(_locate(row, required)), len(row)))
    if not found:
        raise _missing_columns(path, nearest, required)


def _rows_under(path: Source, header: list[str], lines: Lines, columns: list[str], problems: Problems) -> Rows:
    positions = _locate(header, columns)
    for column, position in positions.items():
        if [_plain(heading) for heading in header].count(_plain(header[position])) > 1:
            raise InputError(f"{path}: has two columns named {column!r}. Rename or remove one.")
    width = max((position + 1 for position, heading in enumerate(header) if heading), default=0)
    has_grid = plain_name(path).endswith(WORKBOOKS)  # there, a cell beside the table is a note and shifts nothing
    for number, cells in lines:
        if not cells:
            problems.add(f"row {number}: has a quotation mark that is not closed properly")
        elif any(cells[width:]) and not has_grid:
            problems.add(f"row {number}: has more cells than the header. Put quotes round text with a separator in it")
        elif cells != header and "".join(cells).strip("-=_`"):  # joined files repeat the header; people rule lines
            cells += [""] * (width - len(cells))
            yield number, {column: cells[position] for column, position in positions.items()}


def _separated_lines(path: Source, separator: str) -> Lines:
    """Each record's first line number and cells. A record that cannot be parsed has no cells."""
    record: list[str] = []

    def remembered(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            record.append(line)
            yield line

    with open_text(path) as text:
        # Strict, since otherwise one stray quote silently swallows the rows below it.
        reader = csv.reader(remembered(text), delimiter=separator, skipinitialspace=True, strict=True)
        while True:
            record.clear()
            number = reader.line_num + 1
            try:
                records = [next(reader)]
            except StopIteration:
                return
            except csv.Error:
                if separator == "\t":  # most programs that write tabs never quote, so the mark is part of the text
                    records = [line.split("\t") for line in record]
                elif len(record) == 1 and record[0].count('"') % 2 == 0 and len(record[0]) < csv.field_size_limit():
                    records = list(csv.reader(record, delimiter=separator, skipinitialspace=True))
                else:
                    yield number, []
                    continue
            for offset, cells in enumerate(records):
                if any(stripped := [cell.strip() for cell in cells]):
                    yield number + offset, stripped


def _sheets(path: Source) -> Sheets:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    def shown(cell: Any) -> str:
        return _text(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)  # Excel stores 2 as 2.0

    has_merges = not plain_name(path).endswith(".ods")  # calamine cannot list that format's
    try:
        with open_binary(path) as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        for name in names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
            grid = sheet.to_python(skip_empty_area=False)
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
                for cells in grid[top + 1 : bottom + 1]:  # one photo's cell, merged beside its questions
                    cells[left : left + 1] = grid[top][left : left + 1]
            lines = ((number, [shown(cell) for cell in cells]) for number, cells in enumerate(grid, 1))
            yield name if len(names) > 1 else "", (line for line in lines if any(line[1]))
    except CalamineError as error:
        raise InputError(f"{path}: is not a readable workbook ({error})") from error


def _record_rows(
    path: Source,
    records: Iterator[tuple[int, Any]],
    required: Sequence[str],
    optional: Sequence[str],
    problems: Problems,
) -> Rows:
    first = list(islice(records, HEADER_SEARCH_ROWS))
    headings = list({key: None for _, record in first if isinstance(record, dict) for key in record})
    if len(_locate(headings, required)) < len(required):
        problems.raise_if_any()
        raise _missing_columns(path, headings, required)
    keys: list[str] = []
    positions: dict[str, int] = {}
    for number, record in chain(first, records):
        if not isinstance(record, dict | None):
            problems.add(f"row {number}: is not an object with named fields")
        elif record and any(cell not in (None, "") for cell in record.values()):
            if list(record) != keys:
                keys, positions = list(record), _locate(record, [*required, *optional])
            cells = {column: _text(record[keys[position]]) for column, position in positions.items()}
            yield number, dict.fromkeys(required, "") | cells


def _parquet_records(path: Source) -> Iterator[tuple[int, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_binary(path) as stream:
        try:
            batches = pq.ParquetFile(stream).iter_batches(1024, use_threads=False)
            yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: is not a readable Parquet file ({error})") from error


def _json_records(path: Source, required: Sequence[str], problems: Problems) -> Iterator[tuple[int, Any]]:
    """The content decides between a list, an object and JSON Lines, since the extensions are used loosely."""
    if json_is_list(path):
        yield from enumerate(json_items(path), 1)
        return
    decode = json.JSONDecoder(parse_float=str, parse_int=str).decode
    with open_text(path) as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        first = list(islice(lines, 2))
        if len(first) == 2 and all(line.lstrip().startswith("{") for _, line in first):
            for number, line in chain(first, lines):
                try:
                    yield number, decode(line.rstrip().removesuffix(","))
                except (ValueError, RecursionError) as error:
                    problems.add(f"row {number}: is not valid JSON ({getattr(error, 'msg', 'nested too deeply')})")
        elif first:
            whole = "".join(line for _, line in first) + text.read()
            try:
                content = decode(whole)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}: is not valid JSON ({error})") from error
            yield from enumerate(_records_in(content, required), 1)


def _records_in(content: Any, required: Sequence[str]) -> list[Any]:
    """The records of a top-level object: one record, columns (as pandas saves), a wrapped list, or records by id."""
    if not isinstance(content, dict):
        return [content]
    values = list(content.values())
    if len(_locate(content, required)) == len(required):
        if not all(isinstance(column, list | dict) and len(column) == len(values[0]) for column in values):
            return [content]
        columns = [column.values() if isinstance(column, dict) else column for column in values]
        return [dict(zip(content, cells, strict=True)) for cells in zip(*columns, strict=True)]
    lists = {key: value for key, value in content.items() if value and isinstance(value, list)}
    tables = {
        key: value
        for key, value in lists.items()
        if isinstance(value[0], dict) and len(_locate(value[0], required)) == len(required)
    }
    if len(tables) == 1:
        return next(iter(tables.values()))
    if tables:  # {"train": [...], "test": [...]}
        return [{"sheet": key} | row if isinstance(row, dict) else row for key, rows in tables.items() for row in rows]
    return values if all(isinstance(value, dict) for value in values) else [content]

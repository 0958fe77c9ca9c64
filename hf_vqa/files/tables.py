"""Reads tables as people and their programs save them. Cells stay text, so `NA`, `007` and `1.0` survive."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.columns import Columns, WantedColumns, plain_heading
from hf_vqa.files.delimited import SEPARATORS, Line, delimited_lines, text_encoding
from hf_vqa.files.records import Numbered, json_records, parquet_records
from hf_vqa.files.sources import Source, plain_name
from hf_vqa.files.workbooks import WORKBOOKS, UnreadableCell, workbook_sheets

logger = logging.getLogger(__name__)
Rows = Iterator[tuple[int, dict[str, Any]]]
Note = Callable[[str], None]

HEADER_SEARCH_ROWS = 100


@dataclass(frozen=True)
class Records:
    """A table that is no file, such as a `datasets.Dataset`. `stream` starts its rows afresh.

    Example: `read_table(Records("my rows", lambda: [{"image": "a.jpg"}]), ["image"])`.
    """

    name: str
    stream: Callable[[], Iterable[dict[str, Any]]]

    def __str__(self) -> str:
        return self.name


class MissingColumnsError(InputError):
    """No header names the columns. A command that takes `--columns` adds that advice."""


def read_table(
    path: Source | Records,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    problems: Problems | None = None,
    columns: Columns | None = None,
    quiet: bool = False,
) -> Rows:
    """Streams (row number as the user sees it, {column: cell}) from CSV, TSV, JSON, JSON Lines, Parquet or Excel.

    Cells are stripped text, or bytes, lists or dicts where the format has them. An empty cell is "", and an optional
    column that the table lacks has no key. Malformed rows go to `problems`, or else are raised together at the end.
    Where a file holds several tables, the optional column `sheet` gives each one's name. `columns` is the user's
    `--columns`. `quiet` is for a second reading, which need not say again what was left out.
    """
    faults, wanted = problems or Problems(path), WantedColumns(required, optional, columns)

    def note(message: str) -> None:
        logger.log(logging.DEBUG if quiet else logging.WARNING, f"{path}: {message}")

    if isinstance(path, Records):
        yield from _record_rows(enumerate(path.stream(), 1), path, wanted, faults)
    elif plain_name(path).endswith(WORKBOOKS):
        yield from _workbook_rows(path, wanted, faults, note)
    elif plain_name(path).endswith((".parquet", ".pq")):
        yield from _record_rows(parquet_records(path), path, wanted, faults)
    elif plain_name(path).endswith((".json", ".jsonl", ".ndjson")):
        yield from _record_rows(json_records(path, wanted, faults), path, wanted, faults)
    else:
        yield from _delimited_rows(path, wanted, faults, note)
    if problems is None:
        faults.raise_if_any()


def _text(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.strip().encode(errors="replace").decode()  # JSON can hold half an emoji, which cannot be stored
    if isinstance(cell, bytes):
        return cell
    if isinstance(cell, list):
        return [_text(part) for part in cell]
    if isinstance(cell, dict):
        return {key: _text(part) for key, part in cell.items()}
    if cell is None or cell != cell:  # pandas writes NaN for an empty cell
        return ""
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def _lack(headings: Sequence[str], wanted: WantedColumns) -> str:
    if not headings:
        return f"is empty. A table with the columns {', '.join(wanted.required)} is needed."
    found = ", ".join(repr(str(heading)[:40]) for heading in headings[:12])
    if wanted.header:
        return f"has {len(headings)} cells in a row ({found}), and --columns names {len(wanted.header)}."
    advice = " Save it as UTF-8." if "\0" in "".join(map(str, headings)) else ""
    return f"has no column named {' or '.join(map(repr, wanted.missing(headings)))} (found {found}).{advice}"


class _Grid:
    """Lines of cells, with their header if they have one. Titles and notes may precede it."""

    def __init__(self, lines: Iterator[Line], wanted: WantedColumns) -> None:
        first = list(islice(lines, HEADER_SEARCH_ROWS))
        self.wanted, self.header = wanted, None
        self.nearest = _likest_header((line.cells for line in first), wanted)
        if wanted.header:
            fitting = sum(_width(line.cells) <= len(wanted.header) <= len(line.cells) for line in first)
            self.header = wanted.header if first and fitting >= len(first) / 2 else None
        elif not wanted.missing(self.nearest):
            at = next(at for at, line in enumerate(first) if line.cells is self.nearest)
            self.header, first = first[at].cells, first[at + 1 :]
        self._shortest = min((len(line.cells) for line in first if len(line.cells) > 1), default=0)
        self._lines = chain(first, lines)

    def rows(self, path: Source, problems: Problems, place: str = "", has_margin: bool = False) -> Rows:
        """`has_margin` is for a sheet, where a cell beside the table is a note and shifts nothing."""
        header = self.header or []
        positions, width, plain = self.wanted.locate(header), _width(header), list(map(plain_heading, header))
        for column, position in positions.items():
            if plain.count(plain[position]) > 1:
                raise InputError(f"{path}: has two columns named {column!r}. Rename or remove one.")
        for number, cells, fault, doubt in self._lines:
            if any(cells[width:]) and not has_margin:
                fault = "has more cells than the header. Put quotes round text with a separator in it"
            elif doubt and len(cells) > self._shortest and self._shortest < width:
                fault = f"has more cells than other rows, so {doubt!r} may be cut in two. Put quotes round such text"
            row = {column: cells[at] if at < len(cells) else "" for column, at in positions.items()}
            if fault := fault or next((cell for cell in row.values() if isinstance(cell, UnreadableCell)), ""):
                problems.add(f"{place}row {number}: {fault}")
            elif cells != header and "".join(cells).strip("-=_`"):  # joined files repeat the header; people rule lines
                yield number, row


def _likest_header(rows: Iterable[list[str]], wanted: WantedColumns) -> list[str]:
    """The first of those that name the most columns. Where none has all that are needed, the widest."""

    def likeness(cells: list[str]) -> tuple[int, int, int]:
        missing = len(wanted.missing(cells))
        return -missing, len(wanted.locate(cells)), len(cells) if missing else 0

    return max(rows, key=likeness, default=[])


def _width(cells: Sequence[str]) -> int:
    return max((position + 1 for position, cell in enumerate(cells) if cell), default=0)


def _no_header(path: Source, grids: Sequence[_Grid], wanted: WantedColumns) -> MissingColumnsError:
    nearest = _likest_header((grid.nearest for grid in grids), wanted)
    return MissingColumnsError(f"{path}: {_lack(nearest, wanted)}")


def _delimited_rows(path: Source, wanted: WantedColumns, problems: Problems, note: Note) -> Rows:
    """Reads the text under the one separator that reveals the columns."""
    encoding, grids = text_encoding(path), []
    if not encoding.startswith("utf"):
        note(f"is read as {encoding} text. If its letters come out wrong, save it as UTF-8 (in Excel, 'CSV UTF-8').")
    for separator in SEPARATORS[::-1] if wanted.header else SEPARATORS:  # with no header to go by, rarest first
        grids.append(_Grid(delimited_lines(path, encoding, separator), wanted))
        if grids[-1].header:
            return grids[-1].rows(path, problems)
    raise _no_header(path, grids, wanted)


def _workbook_rows(path: Source, wanted: WantedColumns, problems: Problems, note: Note) -> Rows:
    sheets = {name: _Grid(lines, wanted) for name, lines in workbook_sheets(path)}
    if not any(grid.header for grid in sheets.values()):
        raise _no_header(path, list(sheets.values()), wanted)
    for name, grid in sheets.items():
        if grid.header:
            origin = {"sheet": name} if name and "sheet" in wanted.names else {}
            rows = grid.rows(path, problems, f"sheet {name}, " if name else "", has_margin=True)
            yield from ((number, row | origin) for number, row in rows)
        elif grid.nearest:
            note(f"the sheet {name!r} is left out, since it {_lack(grid.nearest, wanted)}")


def _record_rows(records: Numbered, path: Source | Records, wanted: WantedColumns, problems: Problems) -> Rows:
    first = list(islice(records, HEADER_SEARCH_ROWS))
    if first and all(isinstance(record, list) for _, record in first):
        header = wanted.header or [str(cell) for cell in first.pop(0)[1]]
        if wanted.missing(header):
            raise MissingColumnsError(f"{path}: {_lack(header, wanted)}")
    elif wanted.header:
        raise InputError(f"{path}: names its own fields, so --columns takes pairs, such as image=img_name")
    else:
        header = list({key: None for _, record in first if isinstance(record, dict) for key in record})
        if wanted.missing(header):
            problems.raise_if_any()
            raise MissingColumnsError(f"{path}: {_lack(header, wanted)}")
    has_lists = bool(first) and isinstance(first[0][1], list)
    keys: list[str] = []
    positions: dict[str, int] = {}
    for number, record in chain(first, records):
        if has_lists and isinstance(record, list):
            if len(record) != len(header):
                problems.add(f"row {number}: has {len(record)} values, and there are {len(header)} columns")
                continue
            record = dict(zip(header, record, strict=True))
        if not isinstance(record, dict | None):
            problems.add(f"row {number}: is not an object with named fields")
        elif record and any(cell not in (None, "") for cell in record.values()):
            if list(record) != keys:
                keys, positions = list(record), wanted.locate(record)
            cells = {column: _text(record[keys[position]]) for column, position in positions.items()}
            yield number, dict.fromkeys(wanted.required, "") | cells

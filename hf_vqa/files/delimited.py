"""The lines of CSV and its relatives."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from hf_vqa.files.sources import Source, open_binary

SEPARATORS = ",\t;|"
LONGEST_CELL = 2**26  # a cell may hold a photo in base64
# Unicode, and the code pages in which Windows saves plain CSV.
ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp874",
    "cp932",
    "gb18030",
    "cp949",
    "big5hkscs",
]
ENCODINGS += [f"cp{page}" for page in range(1250, 1259)]


class Line(NamedTuple):
    """One row of a grid. `doubt` is why it may have been cut in the wrong places, should other rows be shorter."""

    number: int
    cells: list[str]
    fault: str = ""
    doubt: str = ""


def text_encoding(path: Source) -> str:
    import chardet

    with open_binary(path) as stream:
        lines = iter(partial(stream.readline, 2**16), b"")
        telling = b"".join(islice((line for line in lines if not line.isascii() or 0 in line), 200))
    return chardet.detect(telling, include_encodings=ENCODINGS, compat_names=False)["encoding"] or "utf-8"


def delimited_lines(path: Source, encoding: str, separator: str) -> Iterator[Line]:
    """Each record that is not blank, with the number of its first line."""
    record: list[str] = []

    def remembered(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            record.append(line)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    with open_binary(path) as stream:
        text = io.TextIOWrapper(stream, encoding=encoding, newline="")
        # Strict, since otherwise one stray quote silently swallows the rows below it.
        reader = csv.reader(remembered(text), delimiter=separator, skipinitialspace=True, strict=True)
        while True:
            record.clear()
            number = reader.line_num + 1
            try:
                records = [next(reader)]
                if _are_rows(record, separator, len(records[0])):
                    raise csv.Error
            except StopIteration:
                return
            except csv.Error:
                if separator == "\t":  # most programs that write tabs never quote, so the mark is part of the text
                    records = [line.split("\t") for line in record]
                elif len(record) == 1 and record[0].count('"') % 2 == 0 and len(record[0]) < csv.field_size_limit():
                    records = list(csv.reader(record, delimiter=separator, skipinitialspace=True))
                else:
                    yield Line(number, [], fault="has a quotation mark that is not closed properly")
                    continue
            doubt = _prose_comma("".join(record)) if separator == "," else ""
            for offset, cells in enumerate(records):
                if any(stripped := [cell.strip() for cell in cells]):
                    yield Line(number + offset, stripped, doubt=doubt)


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether lines that two quotation marks joined into one record are each a whole row, as with ditto marks."""
    if len(lines) < 2 or width < 3:
        return False
    # A cell of several lines leaves the first line short of cells, or else the last.
    cut = re.escape(separator) + ("" if f"{separator} " in lines[0] else "(?! )")
    return all(len(re.findall(cut, line)) + 1 >= width for line in (lines[0], lines[-1]))


def _prose_comma(record: str) -> str:
    """An unquoted comma that is typed as in a sentence or a number, in a row whose other commas are not."""
    unquoted = re.sub(r'"[^"]*"', "", record)
    comma = re.search(r",(?: +[^\s,]|(?<=\d,)\d{3}\b)", unquoted)
    if not comma or unquoted.count(", ") == unquoted.count(","):
        return ""
    return (
        unquoted[: comma.start()].rpartition(",")[2][-30:]
        + ","
        + unquoted[comma.start() + 1 :].split(",")[0][:30].rstrip()
    )

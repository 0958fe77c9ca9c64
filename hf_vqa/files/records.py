"""The records of JSON, JSON Lines and Parquet."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.columns import WantedColumns
from hf_vqa.files.sources import Source, json_is_list, json_items, open_binary, open_text

Numbered = Iterator[tuple[int, Any]]


def parquet_records(path: Source) -> Numbered:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_binary(path) as stream:
        try:
            parquet = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
            labels = class_names(parquet.schema_arrow.metadata)
            batches = parquet.iter_batches(128, use_threads=False)  # few, since a row may hold a photo
            yield from enumerate((named(record, labels) for batch in batches for record in batch.to_pylist()), 1)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: is not a readable Parquet file ({error})") from error


def class_names(metadata: dict[bytes, bytes] | None) -> dict[str, list[str]]:
    """The names behind the numbers in each `ClassLabel` column, which `datasets` keeps in an Arrow schema."""
    features = json.loads((metadata or {}).get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {name: kind["names"] for name, kind in features.items() if "names" in kind and "_type" in kind}


def named(record: dict[str, Any], labels: dict[str, list[str]]) -> dict[str, Any]:
    """A label of -1 marks an answer that is withheld."""
    return record | {
        column: names[record[column]] if record[column] in range(len(names)) else None
        for column, names in labels.items()
        if isinstance(record.get(column), int)
    }


def json_records(path: Source, wanted: WantedColumns, problems: Problems) -> Numbered:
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
            yield from enumerate(_records_in(content, wanted), 1)


def _records_in(content: Any, wanted: WantedColumns) -> list[Any]:
    """The records of a top-level object: one record, columns (as pandas saves), a wrapped list, or records by id."""
    if not isinstance(content, dict):
        return [content]
    values = list(content.values())
    lists = {key: value for key, value in content.items() if value and isinstance(value, list)}
    tables = {key: rows for key, rows in lists.items() if isinstance(rows[0], dict) and not wanted.missing(rows[0])}
    if len(tables) == 1:
        return next(iter(tables.values()))
    if tables:  # {"train": [...], "test": [...]}
        return [{"sheet": key} | row if isinstance(row, dict) else row for key, rows in tables.items() for row in rows]
    if not wanted.missing(content):
        if not all(isinstance(column, list | dict) and len(column) == len(values[0]) for column in values):
            return [content]
        columns = [column.values() if isinstance(column, dict) else column for column in values]
        return [dict(zip(content, cells, strict=True)) for cells in zip(*columns, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return next((rows for rows in lists.values() if isinstance(rows[0], dict)), [content])
    if list(content) == list(map(str, range(len(content)))):  # pandas' row numbers, which are no ids
        return values
    return [row if "question_id" in wanted.locate(row) else row | {"question_id": key} for key, row in content.items()]

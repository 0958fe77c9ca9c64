"""Finds access tokens and paths of home folders in files that are about to leave this machine."""

import io
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

# The patterns suit both Python and Arrow, which has no look-behind. JSON doubles a backslash and spells a line end.
_START = r"(?:^|[^\w.]|\\[nt])"
_SLASH = r"[\\/]+"
_ANY_HOME = rf"(?:/home|/Users|(?i:[a-z]:{_SLASH}users)|[A-Za-z]{_SLASH}Users){_SLASH}[^\\/\s]"


def find_personal(name: str, content: Path | bytes) -> str | None:
    """Says where a file first holds something personal, and what. Weights and photos hold no text to search."""
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        return next(_in_parquet(file) if name.endswith(".parquet") else _in_text(file), None)


def _patterns() -> dict[str, str]:
    home = Path.home()
    parts = _SLASH.join(map(re.escape, home.parts[1:]))
    homes = [_ANY_HOME]
    if len(home.parts) > 2:  # it gives the user away even without its drive or its first slash
        homes.append(rf"(?i:{parts})(?:$|[^\w-])")
    elif parts:
        homes.append(rf"[\\/]{parts}[\\/]")
    return {
        "an access token": rf"{_START}hf_[A-Za-z0-9]{{30,}}",
        "a path in a home folder": rf"{_START}(?:{'|'.join(homes)})",
    }


def _in_text(file: IO[bytes]) -> Iterator[str]:
    opening = file.read(2**13)
    is_wide = opening.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    if is_wide or b"\0" not in opening:
        file.seek(0)
        patterns = {what: re.compile(pattern) for what, pattern in _patterns().items()}
        for number, line in enumerate(io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8", "replace"), 1):
            yield from (f"line {number} holds {what}" for what, pattern in patterns.items() if pattern.search(line))


def _in_parquet(file: IO[bytes]) -> Iterator[str]:
    patterns, rows_before = _patterns(), 0
    with pq.ParquetFile(file, pre_buffer=False) as parquet:
        columns = [column.name for column in parquet.schema_arrow if not pa.types.is_binary(column.type)]
        for batch in parquet.iter_batches(1024, columns=columns, use_threads=False):
            for name, column in zip(batch.column_names, batch.columns, strict=True):
                for what, pattern in patterns.items():
                    if _matches(column, pattern):
                        row = next(row for row in range(len(column)) if _matches(column.slice(row, 1), pattern))
                        yield f"the {name} of row {rows_before + row + 1} holds {what}"
            rows_before += batch.num_rows


def _matches(values: pa.Array, pattern: str) -> bool:
    if pa.types.is_dictionary(values.type):
        return _matches(values.dictionary_decode(), pattern)
    if pa.types.is_struct(values.type):
        return any(_matches(field, pattern) for field in values.flatten())
    if pa.types.is_nested(values.type):
        return _matches(values.flatten(), pattern)
    is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    return is_text and bool(pc.any(pc.match_substring_regex(values, pattern)).as_py())

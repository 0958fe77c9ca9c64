"""The question tables in whatever a user has: files, a folder, a Hub id, or a `datasets.Dataset`."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hf_vqa.data.manifest import split_name
from hf_vqa.data.photo_paths import PhotoFinder
from hf_vqa.data.prepared import HUB_ID
from hf_vqa.data.schema import ROW_SCHEMA
from hf_vqa.data.splits import split_in_name, splits_of_files
from hf_vqa.data.table import QuestionTable
from hf_vqa.errors import InputError
from hf_vqa.files.columns import Columns
from hf_vqa.files.records import class_names, named
from hf_vqa.files.sources import list_files
from hf_vqa.files.tables import Records
from hf_vqa.files.workbooks import WORKBOOKS

logger = logging.getLogger(__name__)

IMAGEFOLDER_TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
SAVED_TO_DISK = ("dataset_dict.json", "state.json")
_TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".gz", *WORKBOOKS)


def is_hub_id(source: Any) -> bool:
    """`USER/NAME`, unless it is a path or looks like a mistyped one."""
    if not isinstance(source, str | Path) or Path(source).exists():
        return False
    return bool(HUB_ID.fullmatch(Path(source).as_posix())) and not str(source).lower().endswith(_TABLE_ENDINGS)


def question_tables(
    sources: Sequence[Any], images: Path | None, columns: Columns | None, unpack_into: Path
) -> list[QuestionTable]:
    """Photos that a table holds itself are written to `unpack_into`. Paths start at `images`, or beside the table."""
    files: list[Path] = []
    parts: list[tuple[Path | Records, Path, str]] = []  # a table, the folder where its paths start, and its split
    for source in sources:
        if not isinstance(source, str | Path):
            parts += _parts_of(source, "the dataset", Path())
        elif Path(source).is_file():
            files.append(Path(source))
        elif found := _imagefolder_tables(Path(source)):
            files += found
        elif Path(source).is_dir() or is_hub_id(source):
            parts += _parts_of(load_with_datasets(source), str(source), Path(source if Path(source).is_dir() else ""))
        else:
            raise InputError(f"{source}: no such file or folder")
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("The same table is given twice.")
    splits = splits_of_files(files) if len(files) + len(parts) > 1 else {}  # a lone table is used whatever its name
    parts += [(file, file.parent, splits.get(file) or "") for file in files]
    finders = {folder: PhotoFinder(folder, unpack_into) for folder in {images or folder for _, folder, _ in parts}}
    return [
        QuestionTable(table, finders[images or folder], columns, split, f"t{number}" if len(parts) > 1 else "")
        for number, (table, folder, split) in enumerate(parts, 1)
    ]


def _imagefolder_tables(folder: Path) -> list[Path]:
    """These are read here, since `datasets` would turn the answers `None` and `007` into null and 7."""
    files = list_files(folder) if folder.is_dir() else ()
    return [file for file in files if isinstance(file, Path) and file.name in IMAGEFOLDER_TABLES]


def load_with_datasets(source: str | Path) -> Any:
    import datasets

    folder = Path(source)
    try:
        if any((folder / name).is_file() for name in SAVED_TO_DISK):
            return datasets.load_from_disk(str(folder))
        if folder.is_dir():  # streamed, since the library's cache can serve the rows of an earlier state of a folder
            return datasets.load_dataset(str(folder.resolve()), streaming=True)
        return datasets.load_dataset(folder.as_posix())
    except Exception as error:  # the library's network, naming and format errors share no base class
        cause = " ".join(str(error).split())[:300]
        what = (
            "holds no dataset that can be read" if folder.is_dir() else "is neither a folder nor a dataset on the Hub"
        )
        raise InputError(f"{source}: {what} ({cause})") from error


def _parts_of(dataset: Any, name: str, folder: Path) -> Iterator[tuple[Records, Path, str]]:
    if not isinstance(dataset, Mapping):
        dataset = {"": dataset}
    for key, part in dataset.items():
        if not hasattr(part, "with_format"):
            raise InputError(f"Data must be a path, a Hub id, a Dataset or a DatasetDict, not {type(part).__name__}")
        if set(ROW_SCHEMA.names) - {"choices"} <= set(part.column_names or ()):
            logger.warning(
                f"{name}: its boxes, groups and layouts are read only from a prepared dataset's folder or id."
            )
        split = split_name(str(key))
        if key and not re.fullmatch(r"train|validation|test\w*", split):
            split = split_in_name(split) or ""
            logger.info(f"{name}: the rows of its split {key} go to {split or 'train'}.")
        yield Records(f"{name} ({key})" if key else name, partial(_records, part)), folder, split


def _records(dataset: Any) -> Iterator[dict[str, Any]]:
    """Through Arrow, so that photos stay the bytes or the paths that they are stored as."""
    labels = class_names(dataset.features.arrow_schema.metadata) if dataset.features else {}
    for batch in dataset.with_format("arrow").iter(128):
        yield from (named(record, labels) for record in batch.to_pylist())

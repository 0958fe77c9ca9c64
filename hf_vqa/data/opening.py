"""Opens any source of questions as a prepared dataset, preparing it into the cache if it is not one yet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from hf_vqa import __version__
from hf_vqa.data.manifest import MANIFEST_FILE
from hf_vqa.data.prepared import NotPreparedError, PreparedDataset
from hf_vqa.data.table_dataset import Purpose, prepare_tables
from hf_vqa.data.table_sources import is_hub_id, load_with_datasets
from hf_vqa.errors import InputError
from hf_vqa.files.cache import cache_folder
from hf_vqa.files.columns import Columns
from hf_vqa.files.digests import file_digests


def open_dataset(
    source: Any, images: str | Path | None = None, columns: Columns | None = None, purpose: Purpose = "train"
) -> PreparedDataset:
    """`source` is a prepared dataset, a table, an imagefolder, a `save_to_disk` folder, a Hub id, or a `Dataset`.

    `columns` names a table's columns, as `--columns` does. Rows that name no split are divided into train and
    validation for the `purpose` "train". If no row names one, they all form the split `test` for "evaluate" and for
    "predict", which needs no answers and also keeps the rows that are not checked.

    Example: `open_dataset("questions.csv").num_rows("train")`.
    """
    (dataset,) = open_datasets([source], images, columns, purpose)
    return dataset


def open_datasets(
    sources: Sequence[Any],
    images: str | Path | None = None,
    columns: Columns | None = None,
    purpose: Purpose = "train",
) -> list[PreparedDataset]:
    """As `open_dataset`, but table files make one dataset together, whose test split a `test.csv` is."""
    sources = [Path(source).expanduser() if isinstance(source, str | Path) else source for source in sources]
    tables = [source for source in sources if isinstance(source, Path) and source.is_file()]
    photos = Path(images).expanduser() if images else None
    datasets = []
    for source in sources:
        if isinstance(source, PreparedDataset):
            datasets.append(PreparedDataset(source.folder, source.name, photos.resolve()) if photos else source)
        elif not isinstance(source, Path):
            datasets.append(_from_cache([source], "dataset", photos, columns, purpose))
        elif (source / MANIFEST_FILE).exists():
            datasets.append(PreparedDataset.open(source, photos))
        elif is_hub_id(source):
            try:
                datasets.append(PreparedDataset.open(source.as_posix(), photos))
            except NotPreparedError:
                datasets.append(_from_cache([load_with_datasets(source)], source.as_posix(), photos, columns, purpose))
        elif not source.exists():
            raise InputError(f"{source}: no such dataset folder or table")
        elif source.is_dir():
            datasets.append(_from_cache([source], source.resolve().name, photos, columns, purpose))
        elif source is tables[0]:
            datasets.append(_from_cache(tables, " + ".join(table.name for table in tables), photos, columns, purpose))
    return datasets


def _from_cache(
    sources: Sequence[Any], name: str, images: Path | None, columns: Columns | None, purpose: Purpose
) -> PreparedDataset:
    from filelock import FileLock

    cache = cache_folder() / "datasets"
    cache.mkdir(exist_ok=True)
    parts = [__version__, list(map(_content, sources)), images and str(images.resolve()), columns, purpose]
    folder = cache / xxhash.xxh3_128_hexdigest(msgspec.json.encode(parts))
    with FileLock(folder.with_suffix(".lock")):  # every process of a launch comes here at once
        if not _is_current(folder):
            prepare_tables(sources, folder, images=images, columns=columns, purpose=purpose, overwrite=True)
    return PreparedDataset(folder.resolve(), name)


def _is_current(folder: Path) -> bool:
    """Whether the dataset is there, with the sampled photos still as they were."""
    if not (folder / MANIFEST_FILE).exists():
        return False
    location = PreparedDataset(folder, "").manifest.photos
    if location is None or location.absolute is None or location.folders:
        return True
    root = Path(location.absolute)
    return (root / location.sample).exists() and not location.changed_photo(root.joinpath)


def _content(source: Any) -> Any:
    """Changes with the source's content, and with the place where its photos' paths start."""
    if isinstance(source, Path):
        files = [source] if source.is_file() else sorted(filter(Path.is_file, source.rglob("*")))
        digests = file_digests(files, cache_folder())
        return [(str(file.absolute()), str(digest)) for file, digest in zip(files, digests, strict=True)]
    if isinstance(source, Mapping):
        return {str(split): _content(part) for split, part in source.items()}
    if not hasattr(source, "_fingerprint"):
        raise InputError(f"Data must be a path, a Hub id, a Dataset or a DatasetDict, not {type(source).__name__}")
    return str(Path.cwd()), source._fingerprint

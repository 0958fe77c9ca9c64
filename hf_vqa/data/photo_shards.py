"""A dataset's own photos travel to the Hub packed in Parquet files, since it limits the files in a folder."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hf_vqa.data.manifest import MANIFEST_FILE, PHOTOS_FOLDER, Manifest
from hf_vqa.errors import InputError
from hf_vqa.files.cache import cache_folder
from hf_vqa.files.writing import atomic_folder

SHARDS_FOLDER = "packed_photos"
SHARD_BYTES = 2**28
_SCHEMA = pa.schema([("path", pa.string()), ("bytes", pa.binary())])


def pack_photos(dataset: Path, photos: Sequence[str], scratch: Path) -> dict[str, Path]:
    """Writes the shards in `scratch`, and returns them by their paths in the repository."""
    shards = {}
    for number, names in enumerate(_shards(dataset, photos)):
        shard = shards[f"{SHARDS_FOLDER}/{number:05}.parquet"] = scratch / f"{number}.parquet"
        with pq.ParquetWriter(shard, _SCHEMA, compression="none", write_statistics=False) as writer:
            for name in names:  # a row group each, so that one photo is in memory at a time
                writer.write_table(pa.table([[name], [(dataset / name).read_bytes()]], schema=_SCHEMA))
    return shards


def _shards(dataset: Path, photos: Sequence[str]) -> Iterator[list[str]]:
    names: list[str] = []
    size = 0
    for name in photos:
        if size >= SHARD_BYTES:
            yield names
            names, size = [], 0
        names.append(name)
        size += (dataset / name).stat().st_size
    yield names


def with_photos_unpacked(snapshot: Path) -> Path:
    """The downloaded dataset as it was before its upload. One with packed photos is rebuilt in the cache, once."""
    if not (shards := sorted(snapshot.glob(f"{SHARDS_FOLDER}/*.parquet"))):
        return snapshot
    whole = cache_folder() / "datasets" / snapshot.name  # which is the commit's hash
    if not whole.exists():
        listed = Manifest.load(snapshot).files
        with atomic_folder(whole) as folder:
            shutil.copytree(snapshot, folder, ignore=shutil.ignore_patterns(SHARDS_FOLDER), dirs_exist_ok=True)
            for name, content in _packed(shards):
                if name in listed:  # the manifest names nothing outside the dataset
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(content)
            for name in (name for name in listed if name.startswith(f"{PHOTOS_FOLDER}/")):
                if not (folder / name).is_file():
                    raise InputError(f"{name}: is listed in {MANIFEST_FILE}, and missing. Upload the dataset again.")
    return whole


def _packed(shards: Sequence[Path]) -> Iterator[tuple[str, bytes]]:
    for shard in shards:
        with pq.ParquetFile(shard, pre_buffer=False) as parquet:
            for batch in parquet.iter_batches(16, use_threads=False):
                yield from zip(batch["path"].to_pylist(), batch["bytes"].to_pylist(), strict=True)

"""Reads a prepared dataset with pyarrow alone, which spares every command the import of `datasets`."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data.manifest import (
    CARD_FILE,
    FACTS_FILE,
    LABEL_SPACE_FILE,
    MANIFEST_FILE,
    PHOTOS_FOLDER,
    SCENE_GRAPHS_FILE,
    Manifest,
    split_file,
    split_name,
)
from hf_vqa.data.photo_shards import SHARDS_FOLDER, pack_photos, with_photos_unpacked
from hf_vqa.data.schema import ROW_SCHEMA
from hf_vqa.errors import InputError
from hf_vqa.files.hashing import file_digest
from hf_vqa.knowledge.scene_graphs import Relation, SceneGraph, SceneObject

logger = logging.getLogger(__name__)
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class NotPreparedError(InputError):
    """A repository on the Hub has no manifest, so it may be some other dataset."""


class LocatedRow(dict[str, Any]):
    """A whole row, which knows where its `image` starts. That is no column, so no copy of the rows holds the path.

    Example: `row.photo_root / row["image"]`.
    """

    __slots__ = ("photo_root",)

    def __init__(self, cells: dict[str, Any], photo_root: Path | None = None) -> None:
        super().__init__(cells)
        self.photo_root = photo_root


class PreparedDataset:
    """A folder written by `prepare` or `generate`: questions by split, and perhaps facts and scene graphs.

    Example: `next(PreparedDataset.open("my-data").rows("train"))["question"]`.
    """

    def __init__(self, folder: Path, name: str, photos: Path | None = None) -> None:
        self.folder = folder
        self.name = name
        self.manifest = Manifest.load(folder)
        self.kind = self.manifest.kind
        self.credit = self.manifest.credit
        self.splits = list(self.manifest.splits)
        self.validation_is_held_out = self.manifest.validation_is_held_out
        self._given_photos = photos

    @classmethod
    def open(cls, folder_or_hub_id: str | Path, photos: str | Path | None = None) -> Self:
        """`photos` overrides the recorded photo folder. A dataset from the Hub needs it, unless it holds its own."""
        if photos is not None and not Path(photos).is_dir():
            raise InputError(f"{photos}: no such folder of photos")
        photo_root = None if photos is None else Path(photos).resolve()
        path = Path(folder_or_hub_id).expanduser()
        if path.is_dir():
            return cls(path.resolve(), path.resolve().name, photo_root)
        if path.exists():
            raise InputError(f"{path}: is a file. Make a dataset of it: hf-vqa prepare table {path} --out FOLDER")
        if not HUB_ID.fullmatch(str(folder_or_hub_id)):
            raise InputError(f"{path}: no such dataset folder")
        return cls(with_photos_unpacked(_download(str(folder_or_hub_id))), str(folder_or_hub_id), photo_root)

    @cached_property
    def photo_root(self) -> Path | None:
        """The folder where the rows' `image` paths start."""
        location = self.manifest.photos
        if location is None:
            return self._given_photos
        root = self._given_photos or location.find(self.folder)
        if changed := location.changed_photo(lambda photo: root / self._present_path(photo)):
            logger.warning(f"{changed}: is not the photo that {self.name} was prepared with, though it has its name.")
        return root

    @property
    def fingerprint(self) -> str:
        """Changes with the content, edits included, and not with the dataset's name or place."""
        hashes = [
            (name, written if name.startswith(f"{PHOTOS_FOLDER}/") else self._digest(name))
            for name, written in sorted(self.manifest.files.items())
            if name != CARD_FILE
        ]
        held_out = [("validation", "held out")] if self.validation_is_held_out else []
        return xxhash.xxh3_128_hexdigest(msgspec.json.encode(hashes + held_out))

    def num_rows(self, split: str) -> int:
        with self._parquet(split_file(self._known(split))) as parquet:
            return parquet.metadata.num_rows

    def batches(self, split: str, columns: Sequence[str] | None = None, size: int = 8192) -> Iterator[pa.RecordBatch]:
        """A column that is newer than the dataset is all null."""
        names = ROW_SCHEMA.names if columns is None else columns
        return (self._completed(batch, names) for batch in self._batches(split_file(self._known(split)), names, size))

    def rows(self, split: str, columns: Sequence[str] | None = None) -> Iterator[dict[str, Any]]:
        rows = (row for batch in self.batches(split, columns) for row in batch.to_pylist())
        return (LocatedRow(row, self.photo_root) for row in rows) if columns is None else rows

    def label_space(self) -> LabelSpace | None:
        return LabelSpace.load(self.folder / LABEL_SPACE_FILE) if LABEL_SPACE_FILE in self.manifest.files else None

    def facts(self) -> Iterator[tuple[str, str, str]]:
        return ((fact["subject"], fact["relation"], fact["object"]) for fact in self._records_if_any(FACTS_FILE))

    def scene_graphs(self) -> Iterator[SceneGraph]:
        for graph in self._records_if_any(SCENE_GRAPHS_FILE):
            objects = tuple(
                SceneObject(it["name"], it["box"] and tuple(it["box"]), tuple(it["attributes"]), it["object_id"])
                for it in graph["objects"]
            )
            relations = tuple(Relation(**relation) for relation in graph["relations"])
            yield SceneGraph(graph["image_id"], graph["width"], graph["height"], objects, relations)

    def push_to_hub(self, repo_id: str, private: bool = True, token: str | None = None) -> str:
        """Uploads the dataset and returns its address. Outside photos and their path stay here."""
        from hf_vqa.hub import FILES_PER_COMMIT, upload

        photos = self.manifest.photos
        public = msgspec.structs.replace(self.manifest, photos=photos if photos and not photos.absolute else None)
        files: dict[str, Path | bytes] = {MANIFEST_FILE: public.encode()}
        own = [name for name in self.manifest.files if name.startswith(f"{PHOTOS_FOLDER}/")]
        packed = set(own if len(own) > FILES_PER_COMMIT else ())
        files |= {name: self.folder / name for name in self.manifest.files if name not in packed}
        tables = split_file("*"), FACTS_FILE, SCENE_GRAPHS_FILE, LABEL_SPACE_FILE
        ours = *tables, f"{PHOTOS_FOLDER}/*", f"{SHARDS_FOLDER}/*"
        with TemporaryDirectory() as scratch:
            files |= pack_photos(self.folder, own, Path(scratch)) if packed else {}
            return upload(files, repo_id, "dataset", private, token, replacing=ours)

    def _known(self, split: str) -> str:
        if split_name(split) not in self.splits:
            raise InputError(f"{self.name}: has no split {split!r}. Its splits are {', '.join(self.splits)}.")
        return split_name(split)

    def _records_if_any(self, file: str) -> Iterator[dict[str, Any]]:
        if file in self.manifest.files:
            for batch in self._batches(file, None, 1024):
                yield from batch.to_pylist()

    def _completed(self, batch: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
        columns = {
            name: batch[name] if name in batch.schema.names else pa.nulls(len(batch), ROW_SCHEMA.field(name).type)
            for name in names
        }
        if "image" in columns and self._folders:
            photos = columns["image"].to_pylist()
            columns["image"] = pa.array([photo and self._present_path(photo) for photo in photos], pa.string())
        return pa.record_batch(columns)

    def _present_path(self, photo: str) -> str:
        start = next((start for start in self._folders if photo.startswith(start)), None)
        return photo if start is None else self._folders[start] + photo.removeprefix(start)

    @cached_property
    def _folders(self) -> dict[str, str]:
        """From the start of a stored path to what stands for it now: another drive, or nothing after a rename."""
        if self._given_photos is None:
            folders = self.manifest.photos.folders if self.manifest.photos else {}
            return {f"{name}/": folder.rstrip(os.sep) + os.sep for name, folder in folders.items()}
        batches = (batch for split in self.splits for batch in self._batches(split_file(split), ["image"], 8192))
        photos = {photo.rpartition("/")[0]: photo for batch in batches for photo in batch[0].to_pylist() if photo}
        shared = os.path.commonprefix([photo.split("/")[:-1] for photo in photos.values()])  # noqa: RUF071 (of parts)
        for depth in range(len(shared) + 1):
            start = "".join(f"{name}/" for name in shared[:depth])
            if any((self._given_photos / photo.removeprefix(start)).exists() for photo in photos.values()):
                return {start: ""} if start else {}
        return {}

    def _digest(self, file: str) -> str:
        if not (self.folder / file).is_file():
            raise InputError(f"{self.folder / file}: is missing. Prepare the dataset again.")
        return file_digest(self.folder / file)

    def _batches(self, file: str, columns: Sequence[str] | None, size: int) -> Iterator[pa.RecordBatch]:
        with self._parquet(file) as parquet:
            yield from parquet.iter_batches(size, columns=columns, use_threads=False)

    @contextmanager
    def _parquet(self, file: str) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.folder / file, pre_buffer=False, page_checksum_verification=True) as parquet:
                yield parquet
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{self.folder / file}: is missing or damaged ({error}). Prepare it again.") from error


def _download(repo_id: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        hf_hub_download(repo_id, MANIFEST_FILE, repo_type="dataset")  # first, lest a foreign dataset be fetched whole
        return Path(snapshot_download(repo_id, repo_type="dataset"))
    except Exception as error:  # the Hub client's network, login and naming errors share no base class
        cause = str(error).strip().partition("\n")[0]
        kind = NotPreparedError if isinstance(error, EntryNotFoundError) else InputError
        raise kind(f"{repo_id}: is neither a folder nor a prepared dataset on the Hub ({cause})") from error

"""The files of a prepared dataset, and the manifest that marks a folder as one."""

import os
from pathlib import Path
from typing import Self

import msgspec

from hf_vqa.errors import InputError, check_format_version
from hf_vqa.files.sources import read_json

FORMAT_VERSION = 1
MANIFEST_FILE = "hf_vqa_dataset.json"
CARD_FILE = "README.md"
LABEL_SPACE_FILE = "label_space.json"
FACTS_FILE = "facts/train.parquet"
SCENE_GRAPHS_FILE = "scene_graphs/train.parquet"
PHOTOS_FOLDER = "photos"

_SPLIT_NAMES = {
    "training": "train",
    "testing": "test",
    **dict.fromkeys(["val", "valid", "validate", "dev", "development"], "validation"),
}


def split_name(name: str) -> str:
    """One spelling for each split: `Train` is `train`, `dev` is `validation`, and `test-dev` is `testdev`."""
    name = "_".join(name.lower().replace("-", "").rstrip(".").split())
    return _SPLIT_NAMES.get(name, name)


def split_file(split: str) -> str:
    return f"questions/{split}.parquet"


class PhotoLocation(msgspec.Struct):
    """Two routes to the photos: the relative one survives moving both folders, the absolute one moving the dataset."""

    relative: str
    absolute: str | None
    sample: str  # one photo, which tells the right folder from another that happens to be there

    @classmethod
    def between(cls, dataset: Path, photo_root: Path, sample: str) -> Self:
        same_drive = dataset.drive == photo_root.drive
        relative = Path(os.path.relpath(photo_root, dataset)) if same_drive else photo_root
        return cls(relative.as_posix(), str(photo_root), sample)

    def find(self, dataset: Path) -> Path:
        routes = [(dataset / self.relative).resolve(), *([Path(self.absolute)] if self.absolute else [])]
        return next((folder for folder in routes if (folder / self.sample).exists()), routes[-1])


class Manifest(msgspec.Struct):
    format_version: int
    kind: str
    credit: str
    description: str
    splits: dict[str, int]  # the number of rows in each
    files: dict[str, str]  # the content hash of every other file that was written
    photos: PhotoLocation | None

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / MANIFEST_FILE
        if not path.is_file():
            raise InputError(
                f"{folder}: is not a prepared dataset (no {MANIFEST_FILE}). Make one with hf-vqa prepare."
            )
        check_format_version(path, read_json(path, dict).get("format_version"), FORMAT_VERSION)
        manifest = read_json(path, cls)
        if any(Path(name).anchor or ".." in Path(name).parts for name in manifest.files):
            raise InputError(f"{path}: names a file outside the dataset, so it is damaged")
        return manifest

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

"""The files of a prepared dataset, and the manifest that marks a folder as one."""

import logging
import os
import unicodedata
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Self

import msgspec

from hf_vqa.errors import InputError, check_format_version
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.sources import read_json

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST_FILE = "hf_vqa_dataset.json"
CARD_FILE = "README.md"
LABEL_SPACE_FILE = "label_space.json"
FACTS_FILE = "facts/train.parquet"
SCENE_GRAPHS_FILE = "scene_graphs/train.parquet"
PHOTOS_FOLDER = "photos"
SAMPLED_PHOTOS = 16

_SPLIT_NAMES = {
    "training": "train",
    "testing": "test",
    **dict.fromkeys(["val", "valid", "validate", "dev", "development"], "validation"),
}


def split_name(name: str) -> str:
    """One spelling for each split: `Train` is `train`, `dev` is `validation`, and `test-dev` is `testdev`."""
    name = "_".join(unicodedata.normalize("NFKC", name).lower().replace("-", "").rstrip(".").split())
    return _SPLIT_NAMES.get(name, name)


def split_file(split: str) -> str:
    return f"questions/{split}.parquet"


class PhotoLocation(msgspec.Struct, omit_defaults=True):
    """Two routes to the photos: the relative one survives moving both folders, the absolute one moving the dataset."""

    relative: str
    absolute: str | None
    sample: str  # one photo's path
    digests: dict[str, str] = {}  # of a few photos, which tell the right folder from another with the same names
    folders: dict[str, str] = {}  # for photos on several drives: the folder that a path's first part stands for

    @classmethod
    def between(cls, dataset: Path, photo_root: Path, photos: Collection[str]) -> Self:
        same_drive = dataset.drive == photo_root.drive
        relative = Path(os.path.relpath(photo_root, dataset)) if same_drive else photo_root
        samples = sorted(photos)[:: -(-len(photos) // SAMPLED_PHOTOS)]
        digests = {photo: digest for photo in samples if (digest := _digest_if_there(photo_root / photo))}
        return cls(relative.as_posix(), str(photo_root), samples[0], digests)

    def find(self, dataset: Path) -> Path:
        """The folder beside the dataset if it holds the same photos, or else the one where they were."""
        beside = (dataset / self.relative).resolve()
        if self.absolute is None or beside == Path(self.absolute):
            return beside
        original = Path(self.absolute)
        digests: Mapping[str, str | None] = self.digests or {self.sample: _digest_if_there(original / self.sample)}
        if digests == {self.sample: None}:  # nothing was recorded, and nothing is left to compare with
            return beside if (beside / self.sample).exists() else original
        here, there = (
            sum(_digest_if_there(folder / photo) == digest for photo, digest in digests.items())
            for folder in (beside, original)
        )
        if here >= max(there, len(digests) / 2):
            return beside
        if not there and (beside / self.sample).exists():
            logger.warning(f"{beside}: holds other photos with the dataset's names. To use them, give it as --images.")
        return original

    def changed_photo(self, path_of: Callable[[str], Path]) -> Path | None:
        """A photo that is there and is not the one that the dataset was made with, if a sampled one is such."""
        paths = ((path_of(photo), digest) for photo, digest in self.digests.items())
        return next((path for path, digest in paths if _digest_if_there(path) not in (None, digest)), None)


def _digest_if_there(photo: Path) -> str | None:
    return file_digest(photo) if photo.is_file() else None


class Manifest(msgspec.Struct):
    format_version: int
    kind: str
    credit: str
    description: str
    splits: dict[str, int]  # the number of rows in each
    files: dict[str, str]  # the content hash of every other file that was written
    photos: PhotoLocation | None
    validation_is_held_out: bool = False  # cut from the training photos here, and not given by the source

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

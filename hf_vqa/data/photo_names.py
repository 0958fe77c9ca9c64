"""The paths by which a dataset knows its photos. They are uploaded with it, so they hold no home folder."""

import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hf_vqa.data.manifest import PhotoLocation
from hf_vqa.files.hashing import file_digest


class PhotoNames(NamedTuple):
    """Each photo's id by its absolute path, and either the folder where ids start or a location with several."""

    ids: dict[str, str]
    root: Path | None = None
    location: PhotoLocation | None = None


def name_photos(photos: Collection[str], table_folders: Sequence[Path]) -> PhotoNames:
    """Paths start at the tables' folder if it holds every photo, and otherwise at the photos' own.

    The path is the photo's id, so that two photos with one name stay apart.
    """
    folders = {Path(folder) for folder in {photo.rpartition(os.sep)[0] + os.sep for photo in photos}}
    roots = sorted(_trees(folders), reverse=True)  # a folder comes before any that holds it
    if len(roots) == 1:
        tables = list(_trees(set(table_folders)))
        is_above = len(tables) == 1 and roots[0].is_relative_to(tables[0]) and not _is_above_home(tables[0])
        root = tables[0] if is_above else roots[0]
        return PhotoNames({photo: _under(root, photo) for photo in photos}, root)
    names = {root: f"folder{number}" for number, root in enumerate(roots, 1)}
    ids = {}
    for photo in photos:
        root = next(root for root in roots if Path(photo).is_relative_to(root))
        ids[photo] = f"{names[root]}/{_under(root, photo)}"
    places = {name: str(root) for root, name in names.items()}
    return PhotoNames(ids, location=PhotoLocation(str(roots[0]), str(roots[0]), min(ids.values()), folders=places))


def gather_photos(photos: Collection[str], folder: Path) -> PhotoNames:
    """For tables that hold photos themselves, which lie unpacked in `folder`: any others are copied beside them."""
    ids = {}
    for photo in map(Path, photos):
        ids[str(photo)] = photo.name if photo.parent == folder else file_digest(photo) + photo.suffix
        if photo.parent != folder:
            shutil.copyfile(photo, folder / ids[str(photo)])
    return PhotoNames(ids, folder)


def _under(root: Path, photo: str) -> str:
    return photo.removeprefix(str(root).rstrip(os.sep) + os.sep).replace(os.sep, "/")


def _is_above_home(folder: Path) -> bool:
    return folder == folder.parent or folder in Path.home().resolve().parents


def _trees(folders: set[Path]) -> Iterator[Path]:
    """The folders' common folder, or several where a path from that one could pass through a home folder."""
    shared = os.path.commonprefix([folder.parts for folder in folders])  # noqa: RUF071 (of parts)
    if shared and (len(folders) == 1 or not _is_above_home(Path(*shared))):
        yield Path(*shared)
        return
    branches = defaultdict(set)
    for folder in folders:
        branches[folder.parts[: len(shared) + 1]].add(folder)
    for branch in branches.values():
        yield from _trees(branch)

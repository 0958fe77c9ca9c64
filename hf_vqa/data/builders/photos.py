"""Finds a benchmark's photos by name, however their folders are arranged, and in zips."""

import filecmp
import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from hf_vqa.data.manifest import MANIFEST_FILE, PHOTOS_FOLDER
from hf_vqa.data.writing import Row
from hf_vqa.errors import InputError
from hf_vqa.files.pictures import PHOTO_ENDINGS
from hf_vqa.files.sources import ZipMember, list_files

logger = logging.getLogger(__name__)


def _photo_files(root: Path) -> list[Path | ZipMember]:
    """Leaves out the copies in datasets that were prepared into `root`."""
    # Large photo folders are often links to another disk.
    links = [child for child in root.iterdir() if child.is_symlink() and child.is_dir()] if root.is_dir() else []
    files = [file for top in (root, *links) for file in list_files(top)]
    copies = {file.parent / PHOTOS_FOLDER for file in files if isinstance(file, Path) and file.name == MANIFEST_FILE}
    photos = (file for file in files if Path(file.name).suffix.lower() in PHOTO_ENDINGS)
    return [file for file in photos if isinstance(file, ZipMember) or not any(map(file.is_relative_to, copies))]


class Photos:
    """The photos under `root`: the loose ones, unless most are still in zips."""

    def __init__(self, root: Path, named_by_user: bool) -> None:
        self.root, self.named_by_user = root, named_by_user
        files = _photo_files(root)
        # Visual Genome has empty files, which are no photos.
        loose = [file for file in files if isinstance(file, Path) and file.is_file() and file.stat().st_size]
        # A member keeps only its own name, so unpacking it cannot write outside the folder.
        zipped = {PureWindowsPath(file.name).name: file for file in files if isinstance(file, ZipMember)}
        self.zipped = zipped if len(zipped) > 2 * len(loose) else {}
        self._paths: dict[str, list[str]] = {}
        for path in self.zipped or (file.relative_to(root).as_posix() for file in loose):
            self._paths.setdefault(Path(path).stem, []).append(path)
        self._asked: set[str] = set()
        if named_by_user and not self._paths:
            raise InputError(f"{root}: is not a folder or zip with photos in it")

    def __bool__(self) -> bool:
        return bool(self._paths)

    def find(self, stem: str) -> str | None:
        """The path from `root` of the photo with this name, less its extension."""
        paths = self._paths.get(stem)
        if paths and stem not in self._asked:
            for other in paths[1:]:  # a copy is harmless
                if self.zipped or not filecmp.cmp(self.root / paths[0], self.root / other):
                    raise InputError(
                        f"{self.root}: {paths[0]} and {other} are different photos with one name. "
                        "Give --images a folder with only the benchmark's."
                    )
        self._asked.add(stem)
        return paths[0] if paths else None

    def report_missing(self) -> None:
        if not (missing := self._asked - self._paths.keys()):
            return
        if len(missing) < len(self._asked):
            counts = f"{len(missing):,} of {len(self._asked):,}"
            logger.warning("%s photos are not in %s, such as %s.", counts, self.root, min(missing))
        elif self.named_by_user:
            raise InputError(f"{self.root}: holds none of the {len(missing):,} photos, such as {min(missing)}")
        else:
            logger.info("No photos were found, so every row's image is null. --images names their folder.")

    def unpacking(self, rows: Iterable[Row], folder: Path) -> Iterator[Row]:
        """Passes rows on, and unpacks into `folder` each zipped photo that they name."""
        with ExitStack() as stack:
            archive = cache(lambda path: stack.enter_context(ZipFile(path)))
            for row in rows:
                if (member := self.zipped.get(row["image"])) and not (folder / row["image"]).exists():
                    try:
                        (folder / row["image"]).write_bytes(archive(member.archive).read(member.member))
                    except (BadZipFile, ZlibError) as error:
                        raise InputError(f"{member}: is damaged ({error})") from error
                yield row

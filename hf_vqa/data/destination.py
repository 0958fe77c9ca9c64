"""Decides whether a dataset may be written to a folder that already holds something."""

from collections.abc import Iterable
from pathlib import Path

from hf_vqa.data.manifest import CARD_FILE, LABEL_SPACE_FILE, MANIFEST_FILE, Manifest
from hf_vqa.errors import InputError
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.writing import recover

FILE_BROWSER_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_destination(out: str | Path, *, overwrite: bool, keep: Iterable[str | Path | None] = ()) -> None:
    """An empty folder or an untouched dataset may be replaced; anything else needs `overwrite`.

    Even then, the folder must not hold anything in `keep` (the sources and the photos) or the working directory.
    """
    out = Path(out)
    recover(out.resolve().parent, out.resolve().name)
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out}: is a file, and a folder is needed")
    if not any(out.iterdir()) and not out.samefile("."):
        return
    refuse_to_delete(out, [*keep, Path.cwd()])
    if not overwrite and (theirs := _first_file_of_the_user(out)):
        raise InputError(
            f"{out}: holds {theirs}, which hf-vqa did not write or which was edited since. "
            "Choose another folder, or pass --overwrite to delete everything in this one."
        )


def refuse_to_delete(out: Path, paths: Iterable[str | Path | None]) -> None:
    folder = out.resolve()
    for path in map(Path, filter(None, paths)):
        # Both a link and its target count.
        if any(place.is_relative_to(folder) for place in (path.resolve(), *_links_to(path))):
            raise InputError(f"{out}: replacing this folder would delete {path}, which is in use. Choose another one.")


def _links_to(path: Path) -> list[Path]:
    return [step.parent.resolve() for step in (path, *path.parents) if step.is_symlink()]


def _first_file_of_the_user(folder: Path) -> str | None:
    written = Manifest.load(folder).files | {MANIFEST_FILE: ""} if (folder / MANIFEST_FILE).is_file() else {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if (path.is_dir() and not path.is_symlink()) or path.name in FILE_BROWSER_LITTER:
            continue
        if name not in written or (name in (CARD_FILE, LABEL_SPACE_FILE) and file_digest(path) != written[name]):
            return name
    return None

"""Decides whether a dataset may be written to a folder that already holds something."""

from collections.abc import Iterable
from pathlib import Path

from hf_vqa.data.manifest import MANIFEST_FILE, Manifest
from hf_vqa.errors import InputError
from hf_vqa.files.outputs import edited_files, refuse_foreign_files
from hf_vqa.files.writing import recover


def check_destination(out: str | Path, *, overwrite: bool, keep: Iterable[str | Path | None] = ()) -> list[str]:
    """An empty folder or a dataset may be replaced. Returns the dataset's edited files, which need `overwrite`.

    The folder must hold no other file, nothing in `keep` (the sources and the photos), and not the working directory.
    """
    out = Path(out)
    recover(out.resolve().parent, out.resolve().name)
    if not out.exists():
        return []
    if not out.is_dir():
        raise InputError(f"{out}: is a file, and a folder is needed")
    if not any(out.iterdir()) and not out.samefile("."):
        return []
    refuse_to_delete(out, [*keep, Path.cwd()])
    digests = Manifest.load(out).files if (out / MANIFEST_FILE).is_file() else {}
    refuse_foreign_files(out, [*digests, MANIFEST_FILE])
    edited = edited_files(out, digests)
    if edited and not overwrite:
        raise InputError(
            f"{out}: its {edited[0]} was edited after the dataset was written. Name another folder, "
            "or add --overwrite, which keeps a copy of each edited file beside the new dataset."
        )
    return edited


def refuse_to_delete(out: Path, paths: Iterable[str | Path | None]) -> None:
    folder = out.resolve()
    for path in map(Path, filter(None, paths)):
        # Both a link and its target count.
        if any(place.is_relative_to(folder) for place in (path.resolve(), *_links_to(path))):
            raise InputError(f"{out}: replacing this folder would delete {path}, which is in use. Choose another one.")


def _links_to(path: Path) -> list[Path]:
    return [step.parent.resolve() for step in (path, *path.parents) if step.is_symlink()]

"""Finds the photo that a table's cell names, and checks its header without decoding it."""

import os
import unicodedata
import warnings
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from PIL import Image

from hf_vqa.errors import InputError
from hf_vqa.limits import MAX_PIXELS


class PhotoFinder:
    """Tables come from other computers, so separators, letter case and leading folders may all differ from ours."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder of photos")
        self.folder = folder.resolve()
        self._results: dict[str, tuple[str, str | None]] = {}
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._moved_from: dict[Path, str] = {}

    def find(self, cell: str) -> tuple[str, str | None]:
        """The photo's absolute path, and what is wrong with it if anything is."""
        if cell not in self._results:
            try:
                path = self._locate(cell.strip('"').replace("\\", "/").removeprefix("file://"))
                self._results[cell] = os.path.normpath(path), _header_fault(path)
            except InputError as error:
                self._results[cell] = "", str(error)
            except (OSError, ValueError):  # a name that is too long, or holds a null character
                self._results[cell] = "", "cannot be opened"
        return self._results[cell]

    def _locate(self, name: str) -> Path:
        if name.startswith(("http://", "https://")):
            raise InputError("is a web address; download it and give its path")
        if path := self._match(Path(name)):
            return path
        parts = Path(name).parts
        if PureWindowsPath(name).anchor:  # an absolute path from elsewhere: keep as much of its end as is found here
            for start in range(1, len(parts)):
                if path := self._match(Path(*parts[start:])):
                    if self._moved_from.setdefault(path, _loose(name)) != _loose(name):
                        raise InputError(f"was not found, and {path} already stands for another photo")
                    return path
        elif parts[:1] == (self.folder.name,) and (path := self._match(Path(*parts[1:]))):
            return path
        raise InputError(f"was not found in {self.folder}")

    def _match(self, relative: Path) -> Path | None:
        """The exact file, or else the only one that differs in case, accent encoding or an omitted extension."""
        if (self.folder / relative).is_file():
            return self.folder / relative
        path = self.folder
        for part in relative.parts:
            if not (path / part).exists():
                names = self._listing(path).get(_loose(part), [])
                if len(names) != 1:
                    return None
                part = names[0]
            path /= part
        return path if path.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for path in folder.glob("*"):
                for key in {_loose(path.name), _loose(path.stem)}:
                    self._listings[folder][key].append(path.name)
        return self._listings[folder]


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _header_fault(path: Path) -> str | None:
    too_large = f"has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            return too_large if image.width * image.height > MAX_PIXELS else None
    except Image.DecompressionBombError:
        return too_large
    except PermissionError:
        return "may not be read by this user"
    except (OSError, SyntaxError, ValueError):
        return "is not a readable picture; save it as JPEG or PNG" if path.stat().st_size else "is an empty file"

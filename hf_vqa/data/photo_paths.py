"""Finds the photo that a table's cell names or holds, and checks its header without decoding it."""

import base64
import os
import re
import unicodedata
import warnings
from collections import defaultdict
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import Any

import xxhash
from PIL import Image

from hf_vqa.errors import InputError
from hf_vqa.files.cache import cache_folder
from hf_vqa.files.pictures import PHOTO_ENDINGS, open_picture
from hf_vqa.files.writing import atomic_file
from hf_vqa.limits import MAX_PIXELS

_BASE64 = re.compile(r"data:image/[^,]*;base64,(.*)|([A-Za-z0-9+/\r\n]{60,}={0,2})", re.DOTALL)
_COCO_NUMBER = re.compile(r"(?<!\d)\d{12}$")  # as in COCO_val2014_000000000042, whose id is 42


class PhotoFinder:
    """Tables come from other computers, so separators, letter case and leading folders may all differ from ours.

    Photos that a table holds itself are written to `unpack_into`, or else to the cache.
    Example: `PhotoFinder(Path("photos")).find("Kitchen")` finds `photos/kitchen.jpg`.
    """

    def __init__(self, folder: Path, unpack_into: Path | None = None) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder of photos")
        self.folder = folder.resolve()
        self.unpacked: set[str] = set()
        self._unpack_into = unpack_into
        self._results: dict[str, tuple[str, str | None]] = {}
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._moved_from: dict[Path, str] = {}

    def find(self, cell: Any) -> tuple[str, str | None]:
        """The photo's absolute path, and what is wrong with it if anything is."""
        if isinstance(cell, list) and len(cell) < 2:
            cell = cell[0] if cell else ""
        if isinstance(cell, dict) and cell.keys() & {"bytes", "path"}:  # a `datasets.Image`
            cell = cell.get("bytes") or cell.get("path") or ""
        if not cell or not isinstance(cell, str | bytes):
            return "", "the image must be one photo or path" if cell else "no image is named"
        if isinstance(cell, str) and (content := _base64_photo(cell)):
            cell = content
        if isinstance(cell, bytes):
            path, fault = self._unpack(cell)
            return path, fault and f"the photo held in the row {fault}"
        path, fault = self._find_named(cell)
        return path, fault and f"the photo {cell!r:.200} {fault}"

    def _unpack(self, content: bytes) -> tuple[str, str | None]:
        if fault := header_fault(BytesIO(content)):
            return "", fault
        ending = str(open_picture(BytesIO(content)).format).lower()
        path = (self._unpack_into or cache_folder() / "photos") / f"{xxhash.xxh3_128_hexdigest(content)}.{ending}"
        if self._unpack_into and not path.exists():
            path.write_bytes(content)
        elif not path.exists():  # the cache outlives a kill, so it must hold no half of a photo
            with atomic_file(path) as partial:
                partial.write_bytes(content)
        self.unpacked.add(str(path))
        return str(path), None

    def _find_named(self, cell: str) -> tuple[str, str | None]:
        if cell not in self._results:
            try:
                path = self._locate(cell.strip('"').replace("\\", "/").removeprefix("file://"))
                self._results[cell] = (
                    os.path.normpath(path),
                    header_fault(path) if path.stat().st_size else "is an empty file",
                )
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
                if len(names) > 1:  # a photo may have notes beside it, under the same stem
                    names = [name for name in names if Path(name).suffix.lower() in PHOTO_ENDINGS]
                if len(names) != 1:
                    return None
                part = names[0]
            path /= part
        return path if path.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for path in folder.glob("*"):
                numbers = (str(int(number)) for number in _COCO_NUMBER.findall(path.stem))
                for key in {_loose(path.name), _loose(path.stem), *numbers}:
                    self._listings[folder][key].append(path.name)
        return self._listings[folder]


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _base64_photo(cell: str) -> bytes | None:
    """A long path can look like base64, so bare text counts only if it decodes to a picture."""
    if not (match := _BASE64.fullmatch(cell)):
        return None
    try:
        content = base64.b64decode((match[1] or match[2] or "") + "==")
    except ValueError:
        return None
    return content if match[1] or not header_fault(BytesIO(content)) else None


def header_fault(file: Path | BytesIO) -> str | None:
    too_large = f"has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with warnings.catch_warnings(action="ignore"), open_picture(file) as image:
            return too_large if image.width * image.height > MAX_PIXELS else None
    except Image.DecompressionBombError:
        return too_large
    except PermissionError:
        return "may not be read by this user"
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError):
        return "is not a readable picture; save it as JPEG or PNG"

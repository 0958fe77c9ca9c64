"""Finding and opening source files as they were downloaded: plain, gzipped or inside a zip. Nothing is unpacked."""

import codecs
import filecmp
import gzip
import io
import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import ijson
import msgspec

from hf_vqa.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ZipMember:
    """A file inside a zip archive. It can be given wherever this module takes a path."""

    archive: Path
    member: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name

    def __str__(self) -> str:
        return f"{self.archive}/{self.member}"


Source = str | Path | ZipMember


def plain_name(source: Source) -> str:
    """The file's name in lower case, less any `.gz`."""
    return PurePosixPath(str(source).replace(os.sep, "/")).name.lower().removesuffix(".gz")


def list_files(root: str | Path) -> Iterator[Path | ZipMember]:
    """Every file in a folder (at any depth) or a zip, or `root` itself, which may be `ARCHIVE.zip/MEMBER`."""
    root = Path(root)
    if root.is_dir():
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
            for name in sorted(name for name in names if not name.startswith(".")):
                yield from _members(Path(folder, name)) if name.lower().endswith(".zip") else [Path(folder, name)]
    elif not root.exists():
        archive = next((parent for parent in root.parents if parent.is_file()), None)
        if not (found := archive and find_files(archive, root.name)):
            raise InputError(f"{root}: no such file or folder")
        yield from found
    elif root.suffix.lower() == ".zip" or is_zipfile(root):  # a download manager's copies have no extension
        yield from _members(root)
    else:
        yield root


def _members(archive: Path) -> list[ZipMember]:
    try:
        with ZipFile(archive) as opened:
            members = [ZipMember(archive, name) for name in sorted(opened.namelist()) if not name.endswith("/")]
    except (BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{archive}: is not a whole zip file, so its download may have been cut short") from error
    return [member for member in members if not member.name.startswith(".")]


def find_files(root: str | Path, *patterns: str) -> list[Path | ZipMember]:
    """The files under `root` whose names match a glob pattern, ignoring case and `.gz`.

    A file that is there both packed and unpacked is returned once.
    """
    found: dict[str, Path | ZipMember] = {}
    for source in list_files(root):
        name = plain_name(source)
        matches = any(fnmatchcase(name, pattern.lower()) for pattern in patterns)
        if matches and (name not in found or isinstance(found[name], ZipMember)):
            found[name] = source
        elif matches and _differ(found[name], source):
            logger.warning(f"{source}: is left out, since {found[name]} has its name. To read both, name each file.")
    return [found[name] for name in sorted(found)]


def _differ(first: Path | ZipMember, second: Path | ZipMember) -> bool:
    is_comparable = isinstance(first, Path) and isinstance(second, Path) and first.name == second.name
    return is_comparable and not filecmp.cmp(str(first), str(second))


def _open_member(archive: ZipFile, source: ZipMember) -> IO[bytes]:
    try:
        return archive.open(source.member)
    except (RuntimeError, OSError, ValueError) as error:  # encrypted, damaged, or packed by a method that Python lacks
        raise InputError(f"{source}: cannot be read inside its zip ({error}). Unpack the zip first.") from error


@contextmanager
def open_binary(source: Source) -> Iterator[IO[bytes]]:
    """Opens a plain or gzipped file or zip member. Damage met while reading it becomes an `InputError`."""
    with ExitStack() as stack:
        try:
            stream: Any
            if isinstance(source, ZipMember):
                stream = stack.enter_context(_open_member(stack.enter_context(ZipFile(source.archive)), source))
            elif Path(source).is_dir():
                raise InputError(f"{source}: is a folder, and a file is needed")
            elif not Path(source).exists():
                raise InputError(f"{source}: no such file")
            else:
                stream = stack.enter_context(Path(source).open("rb"))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(stream))
            yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile, BadZipFile) as error:
            raise InputError(f"{source}: is damaged or cut short ({error})") from error
        except UnicodeDecodeError as error:
            raise InputError(f"{source}: is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from error


@contextmanager
def open_text(source: Source) -> Iterator[IO[str]]:
    """Opens UTF-8 text, leaving line ends as they are."""
    with open_binary(source) as stream:
        yield io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")


@contextmanager
def _open_json(source: Source) -> Iterator[IO[bytes]]:
    stream: Any
    with open_binary(source) as stream:
        start = stream.peek(4)[:4]
        codecs.getincrementaldecoder("utf-8")().decode(start)  # gives UTF-16 files the right message
        if start.startswith(codecs.BOM_UTF8):
            stream.read(len(codecs.BOM_UTF8))
        try:
            yield stream
        except msgspec.ValidationError as error:
            raise InputError(f"{source}: does not have the expected form: {error}") from error
        except (ijson.JSONError, msgspec.DecodeError, RecursionError) as error:
            detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            cause = detail.partition("\n")[0].strip()
            if "EOF" in cause or "truncated" in cause:
                raise InputError(f"{source}: the JSON ends early, so the file is empty or truncated") from error
            advice = " Save it as UTF-8." if "UTF8" in cause else ""
            raise InputError(f"{source}: is not valid JSON ({cause}).{advice}") from error


def read_json(source: Source, shape: Any = Any) -> Any:
    """A whole JSON file. With a msgspec type as `shape`, it is checked and unlisted fields are skipped."""
    with _open_json(source) as stream:
        return msgspec.json.decode(stream.read(), type=shape)


def json_is_list(source: Source) -> bool:
    """Whether the file's top level is a list, as opposed to an object."""
    with _open_json(source) as stream:
        return stream.read(4096).lstrip().startswith(b"[")


def json_items(source: Source, prefix: str = "item") -> Iterator[Any]:
    """Streams the values at an ijson prefix: `item` for a top-level list, `questions.item` for a list under a key."""
    with _open_json(source) as stream:
        yield from ijson.items(stream, prefix, use_float=True)  # with decimals, ijson crashes on a huge integer


def json_pairs(source: Source, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Streams the keys and values of the object at an ijson prefix, by default the top level. Repeated keys recur."""
    with _open_json(source) as stream:
        yield from ijson.kvitems(stream, prefix, use_float=True)

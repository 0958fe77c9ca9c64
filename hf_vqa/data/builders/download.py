"""Fetches a benchmark's files into a folder, which is then read like any other."""

import shutil
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from zipfile import is_zipfile

import datasets

from hf_vqa.data.builders.benchmark import Benchmark
from hf_vqa.errors import InputError
from hf_vqa.files.writing import atomic_file


def download(benchmark: type[Benchmark], manager: datasets.DownloadManager | None = None) -> Path:
    """Files that are already in the folder are kept, so a user can add those whose addresses are dead."""
    manager = manager or datasets.DownloadManager(record_checksums=False)
    cache = manager.download_config.cache_dir or datasets.config.DOWNLOADED_DATASETS_PATH
    folder = Path(cache, "hf_vqa", benchmark.kind)
    folder.mkdir(parents=True, exist_ok=True)
    faults = []
    for address in benchmark.downloads:
        path = folder / PurePosixPath(urlsplit(address).path).name
        if not path.exists() and (fault := _fetch(manager, address, path)):
            faults.append(f"  {path.name}, from {address} ({fault})")
    if faults:
        advice = (
            f"Find a copy of each, put it in {folder}, and run the command again. "
            f"Or keep the files in any folder, and run: hf-vqa prepare {benchmark.kind} FOLDER --out DIR"
        )
        raise InputError("\n".join([f"Could not download {benchmark.kind}'s files:", *faults, advice]))
    return folder


def _fetch(manager: datasets.DownloadManager, address: str, path: Path) -> str | None:
    """Returns what went wrong, if anything did."""
    try:
        fetched = Path(manager.download(address))
    except Exception as error:  # the HTTP libraries behind the manager share no narrower class
        return f"{type(error.__cause__ or error).__name__}: {error.__cause__ or error}"
    with fetched.open("rb") as file:
        is_right = is_zipfile(file) if path.suffix == ".zip" else file.read(64).lstrip().startswith((b"[", b"{"))
    if not is_right:  # a retired address often serves a web page
        fetched.unlink()
        return "the address serves something else"
    with atomic_file(path) as partial:
        shutil.move(fetched, partial)
    return None

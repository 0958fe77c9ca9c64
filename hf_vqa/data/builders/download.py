"""Fetches a benchmark's files into a folder, which is then read like any other."""

from http import HTTPStatus
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from zipfile import is_zipfile

import datasets
from filelock import FileLock
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import http_get

from hf_vqa.data.builders.benchmark import Benchmark
from hf_vqa.errors import InputError

_NOTHING_TO_RESUME = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE


def download(benchmark: type[Benchmark], manager: datasets.DownloadManager | None = None) -> Path:
    """Files that are already in the folder are kept, so a user can add those whose addresses are dead."""
    cache = (manager and manager.download_config.cache_dir) or datasets.config.DOWNLOADED_DATASETS_PATH
    folder = Path(cache, "hf_vqa", benchmark.kind)
    folder.mkdir(parents=True, exist_ok=True)
    faults = []
    with FileLock(folder / ".lock"):
        for address in benchmark.downloads:
            path = folder / PurePosixPath(urlsplit(address).path).name
            if not path.exists() and (fault := _fetch(address, path)):
                faults.append(f"  {path.name}, from {address} ({fault})")
    if faults:
        advice = (
            f"Run the command again to resume. Or find a copy of each, put it in {folder}, and then run it again. "
            f"Or keep the files in any folder, and run: hf-vqa prepare {benchmark.kind} FOLDER --out DIR"
        )
        lines = [f"Could not download {benchmark.kind}'s files:", *faults, benchmark.download_note, advice]
        raise InputError("\n".join(filter(None, lines)))
    return folder


def _fetch(address: str, path: Path) -> str | None:
    """Returns what went wrong, if anything did. It gives up only on silence, and keeps what has arrived."""
    begun = path.with_name(f".{path.name}.incomplete")
    try:
        with begun.open("ab") as file:
            headers = {"Accept-Encoding": "identity"}  # a range of compressed bytes would not fit the file
            http_get(address, file, resume_size=file.tell(), headers=headers, displayed_filename=path.name)
    except Exception as error:  # the HTTP client's errors share no narrower class
        if isinstance(error, HfHubHTTPError) and error.response.status_code == _NOTHING_TO_RESUME:
            begun.unlink()
        return f"{type(error).__name__}: {' '.join(str(error).split())}"
    with begun.open("rb") as file:
        is_right = is_zipfile(file) if path.suffix == ".zip" else file.read(64).lstrip().startswith((b"[", b"{"))
    if not is_right:  # a retired address often serves a web page
        begun.unlink()
        return "the address serves something else"
    begun.replace(path)
    return None

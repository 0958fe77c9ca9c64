"""Where ONNX files are kept, so that each is made once on a machine."""

import os
from collections.abc import Callable
from pathlib import Path

from hf_vqa import __version__
from hf_vqa.errors import InputError
from hf_vqa.files.cache import UnwritableCacheError, cache_location
from hf_vqa.files.writing import atomic_folder, flush_to_disk
from hf_vqa.vision.sessions import ONNX
from hf_vqa.vision.spec import FeatureSpec

GRAPHS_VERSION = 2  # of the networks' inputs and outputs, and of the files beside them
RUNTIME_VARIABLE, TORCH = "HF_VQA_RUNTIME", "torch"
COMPILED = "onnx"  # the beginning of the folder's name in the cache


def asked_runtime() -> str | None:
    if (name := os.environ.get(RUNTIME_VARIABLE) or None) not in (None, TORCH, ONNX):
        raise InputError(f"{RUNTIME_VARIABLE} must be {TORCH} or {ONNX}, not {name!r}")
    return name


def compiled_folder(name: str) -> Path:
    return cache_location() / f"{COMPILED}-{__version__}-{GRAPHS_VERSION}" / name


def blip_folder(spec: FeatureSpec) -> Path:
    return compiled_folder(spec.folder_name)


def made_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """The folder appears only when it is whole. Processes that want it together wait for the first."""
    if folder.exists():
        return folder

    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if not folder.exists():
                with atomic_folder(folder) as partial:
                    fill(partial)
                    for file in filter(Path.is_file, partial.rglob("*")):
                        flush_to_disk(file)
    except OSError as error:
        raise UnwritableCacheError(
            f"the cache cannot be written ({error}). Set HF_VQA_CACHE to another folder."
        ) from None
    return folder

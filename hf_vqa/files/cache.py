"""The folder that keeps what can be made again: features, digests, and datasets prepared on the way."""

import os
from contextlib import suppress
from pathlib import Path

from hf_vqa.errors import InputError


class UnwritableCacheError(InputError):
    """Work that only saves time by the cache can go on without it."""


def cache_location() -> Path:
    """`HF_VQA_CACHE`, or else `~/.cache/hf_vqa`. It may be missing, or read-only."""
    return Path(os.environ.get("HF_VQA_CACHE") or "~/.cache/hf_vqa").expanduser()


def cache_folder() -> Path:
    """The cache, ready to be written to."""
    folder = cache_location()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UnwritableCacheError(f"{folder}: the cache cannot be written here. Set HF_VQA_CACHE to another folder.")
    return folder

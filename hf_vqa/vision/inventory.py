"""Listing the feature stores in the cache, and deleting those that are no longer wanted."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hf_vqa.errors import InputError
from hf_vqa.files.cache import cache_folder
from hf_vqa.vision.compiled import COMPILED
from hf_vqa.vision.result_cache import RESULTS
from hf_vqa.vision.spec import IMPORTED
from hf_vqa.vision.store import MANIFEST, FeatureStore

EVERY_STORE, ONLY_RESULTS = "all", "results"


class StoreSize(NamedTuple):
    """What one store holds."""

    folder: Path
    entries: int  # photos, or words
    feature_bytes: int
    result_bytes: int  # of the fusion encoder and the detector


def cached_stores() -> list[FeatureStore]:
    return [FeatureStore(manifest.parent) for manifest in sorted(cache_folder().glob(f"*/{MANIFEST}"))]


def size_of(store: FeatureStore) -> StoreSize:
    features, results = (
        sum(file.stat().st_size for file in store.folder.glob(it)) for it in ("*.safetensors", RESULTS)
    )
    return StoreSize(store.folder, len(store), features, results)


def compiled_sizes() -> dict[Path, int]:
    """The bytes in each release's folder of ONNX files."""
    folders = sorted(folder for folder in cache_folder().glob(f"{COMPILED}-*-*") if not (folder / MANIFEST).exists())
    return {folder: sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) for folder in folders}


def prune(names: Sequence[str]) -> int:
    """Deletes the stores whose names start so, and returns the bytes freed. All of it can be made again."""
    stores = [store for store in cached_stores() if store.spec.method != IMPORTED]
    compiled = compiled_sizes()
    for name in set(names) - {EVERY_STORE, ONLY_RESULTS}:
        if not name or not any(folder.name.startswith(name) for folder in [*compiled, *(it.folder for it in stores)]):
            raise InputError(f"the cache has no store {name!r}. `hf-vqa extract --list` names them.")
    freed = 0
    for store in stores:
        size, is_named = size_of(store), EVERY_STORE in names or store.folder.name.startswith(tuple(names))
        if is_named or ONLY_RESULTS in names:
            (store.folder / RESULTS).unlink(missing_ok=True)
            freed += size.result_bytes
        if is_named:
            shutil.rmtree(store.folder)
            freed += size.feature_bytes
    for folder, compiled_bytes in compiled.items():
        if EVERY_STORE in names or folder.name.startswith(tuple(names)):
            shutil.rmtree(folder)
            freed += compiled_bytes
    return freed

"""Filling a feature store from photos on disk."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from accelerate.utils import gather_object
from tqdm import tqdm

from hf_vqa.background import consumed_behind
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.cache import cache_folder
from hf_vqa.files.digests import file_digests
from hf_vqa.files.hashing import file_digest
from hf_vqa.hardware import default_device, processes
from hf_vqa.vision.compiled import TORCH, asked_runtime
from hf_vqa.vision.encoding import Box, Encoded, encode
from hf_vqa.vision.spec import FeatureSpec
from hf_vqa.vision.store import Entry, FeatureStore

WAITING_PHOTOS = 256  # that a GPU encodes while a shard is being written
_DAMAGED_ADVICE = (
    "Replace these photos or remove their rows, then run again. The others' features are kept. "
    "`predict --skip-bad-photos` leaves such photos out."
)


class PhotoCrop(NamedTuple):
    """A whole photo, in the backbone's own regions, or one given box of it."""

    path: Path
    box: Box | None = None


def open_store(spec: FeatureSpec, folder: str | Path | None = None) -> FeatureStore:
    """The store in `folder`, or the one in the cache that every dataset shares."""
    # BLIP's patches in 8 bits differ a little from torch's, and a table must get the answers that the pipeline gives.
    is_in_torch = spec.resolution and (asked_runtime() == TORCH or default_device().type != "cpu")
    return FeatureStore.create(folder or cache_folder() / (spec.folder_name + f"-{TORCH}" * bool(is_in_torch)), spec)


def extract(views: Sequence[PhotoCrop], store: FeatureStore, skipped: Problems | None = None) -> list[str]:
    """Stores the features that are missing, and returns each view's key.

    Keys come from the photos' bytes, so a changed photo gets new features and a copied one does not. Missing photos
    are reported before any work; damaged ones after it, with the rest stored. Under `accelerate launch` every process
    calls this, and each encodes a share. With `skipped`, bad photos are counted there instead, and their keys are not
    in the store.
    """
    keys, problems, unreadable = [], skipped or Problems("photos"), {}
    missing: dict[str, dict[str, PhotoCrop]] = defaultdict(dict)
    for view, digest in zip(views, file_digests([view.path for view in views], cache_folder()), strict=True):
        if isinstance(digest, OSError):
            unreadable[view.path] = "no such photo" if isinstance(digest, FileNotFoundError) else digest.strerror
            keys.append("")
            continue
        keys.append(digest if view.box is None else f"{digest}@{','.join(f'{edge:.4f}' for edge in view.box)}")
        if keys[-1] not in store:
            missing[digest][keys[-1]] = view
    for path, cause in unreadable.items():
        problems.add(f"{path}: {cause}")
    if not skipped:
        problems.raise_if_any("If the photos have moved, give their folder with --images.")
    state = processes()
    share = [
        wanted for digest, wanted in missing.items() if int(digest, 16) % state.num_processes == state.process_index
    ]
    damaged: list[str] = []
    if share:
        _store_encoded(share, store, state.device, damaged)
    for message in gather_object(damaged):  # also waits for the other processes' shards
        problems.add(message)
    if not skipped:
        problems.raise_if_any(_DAMAGED_ADVICE)
    store.refresh()
    return keys


def _store_encoded(
    photos: Sequence[dict[str, PhotoCrop]], store: FeatureStore, device: torch.device, damaged: list[str]
) -> None:
    """Encodes each photo once for all its crops. Another thread checks that it is unchanged, and writes."""
    wanted = [(next(iter(crops.values())).path, [crop.box for crop in crops.values()]) for crops in photos]

    def entries(results: Iterator[list[Encoded] | InputError]) -> Iterator[Entry]:
        for result, crops, (path, _) in zip(results, photos, wanted, strict=True):
            if isinstance(result, InputError):
                damaged.append(str(result))
            elif not next(iter(crops)).startswith(file_digest(path)):  # hours may have passed since the key was made
                damaged.append(f"{path}: changed while the photos were being encoded")
            else:
                yield from ((key, one.features, one.boxes) for key, one in zip(crops, result, strict=True))

    results = encode(wanted, store.spec, device)
    shown = tqdm(results, "Encoding photos", len(photos), unit="photo", leave=None, delay=1)
    consumed_behind(lambda received: store.add(entries(received)), shown, at_once=1, waiting=WAITING_PHOTOS)

"""Filling a feature store from photos on disk."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from accelerate.utils import gather_object
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.cache import cache_folder
from hf_vqa.files.digests import file_digests
from hf_vqa.files.hashing import file_digest
from hf_vqa.hardware import processes
from hf_vqa.vision.backbones import load_backbone
from hf_vqa.vision.photos import photo_pixels
from hf_vqa.vision.spec import FeatureSpec
from hf_vqa.vision.store import Entry, FeatureStore

Box = tuple[float, ...]


class View(NamedTuple):
    """A photo seen through the fixed windows, or through one given box."""

    path: Path
    box: Box | None = None


def open_store(spec: FeatureSpec, folder: str | Path | None = None) -> FeatureStore:
    """The store in `folder`, or the one in the cache that every dataset shares."""
    return FeatureStore.create(folder or cache_folder() / spec.folder_name, spec)


def extract(views: Sequence[View], store: FeatureStore) -> list[str]:
    """Stores the features that are missing, and returns each view's key.

    Keys come from the photos' bytes, so a changed photo gets new features and a copied one does not. Missing photos
    are reported before any work; damaged ones after it, with the rest stored. Under `accelerate launch` every process
    calls this, and each encodes a share.
    """
    keys, problems, unreadable = [], Problems("photos"), {}
    missing: dict[str, dict[str, View]] = defaultdict(dict)
    for view, digest in zip(views, file_digests([view.path for view in views], cache_folder()), strict=True):
        if isinstance(digest, OSError):
            unreadable[view.path] = "no such photo" if isinstance(digest, FileNotFoundError) else digest.strerror
            continue
        keys.append(digest if view.box is None else f"{digest}@{','.join(f'{edge:.4f}' for edge in view.box)}")
        if keys[-1] not in store:
            missing[digest][keys[-1]] = view
    for path, cause in unreadable.items():
        problems.add(f"{path}: {cause}")
    problems.raise_if_any("If the photos have moved, give their folder with --images.")
    state = processes()
    share = [
        wanted for digest, wanted in missing.items() if int(digest, 16) % state.num_processes == state.process_index
    ]
    damaged: list[str] = []
    if share:
        store.add(_encode(share, store.spec, state.device, damaged))
    for message in gather_object(damaged):  # also waits for the other processes' shards
        problems.add(message)
    problems.raise_if_any("Replace these photos or remove their rows, then run again. The others' features are kept.")
    store.refresh()
    return keys


def _encode(
    photos: Sequence[dict[str, View]], spec: FeatureSpec, device: torch.device, damaged: list[str]
) -> Iterator[Entry]:
    """Encodes each photo once for all its views, decoding the next batch meanwhile."""
    backbone = load_backbone(spec, device)
    batch_size = backbone.batch_size(device)

    def decode(wanted: dict[str, View]) -> np.ndarray | None:
        key, view = next(iter(wanted.items()))
        try:
            pixels = photo_pixels(view.path, backbone.side)[0]
            if key.startswith(file_digest(view.path)):  # hours may have passed since the key was made
                return pixels
            damaged.append(f"{view.path}: changed while the photos were being encoded")
        except InputError as error:
            damaged.append(str(error))
        return None

    with ThreadPoolExecutor() as pool, tqdm(total=len(photos), desc="Encoding photos", unit="photo") as progress:
        upcoming = pool.map(decode, photos[:batch_size])
        for start in range(0, len(photos), batch_size):
            end = start + batch_size
            decoded = list(zip(photos[start:end], upcoming, strict=True))
            upcoming = pool.map(decode, photos[end : end + batch_size])
            readable = [(wanted, pixels) for wanted, pixels in decoded if pixels is not None]
            if readable:
                boxes = [
                    [backbone.boxes if view.box is None else torch.tensor([view.box]) for view in wanted.values()]
                    for wanted, _ in readable
                ]
                padded = pad_sequence([torch.cat(of_photo) for of_photo in boxes], batch_first=True)
                batch = torch.from_numpy(np.stack([pixels for _, pixels in readable]))
                features = backbone(batch.to(device), padded.to(device)).cpu()
                for (wanted, _), of_photo, regions in zip(readable, boxes, features, strict=True):
                    sizes = [len(view_boxes) for view_boxes in of_photo]
                    yield from zip(wanted, regions[: sum(sizes)].split(sizes), of_photo, strict=True)
            progress.update(len(decoded))

"""What `hf-vqa extract` can be given: photos, datasets, and feature files that others have published."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import torch
import xxhash
from tqdm import tqdm

from hf_vqa.data.manifest import MANIFEST_FILE
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.published_features import read_published_features, refuse_bad_row
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.photo_folders import photos_in
from hf_vqa.vision.extraction import PhotoCrop
from hf_vqa.vision.spec import IMPORTED, FeatureSpec
from hf_vqa.vision.store import MANIFEST, Entry, FeatureStore

logger = logging.getLogger(__name__)


def views_in(source: str, images: Path | None = None) -> list[PhotoCrop]:
    path = Path(source)
    if path.is_file():
        return [PhotoCrop(path)]
    if path.is_dir() and not (path / MANIFEST_FILE).exists():
        views = [PhotoCrop(path / photo) for photo in photos_in(path)]
    else:
        dataset = PreparedDataset.open(source, images)
        rows = (row for split in dataset.splits for row in dataset.rows(split, ["image", "box"]))
        wanted = dict.fromkeys((row["image"], row["box"] and tuple(row["box"])) for row in rows if row["image"])
        views = [PhotoCrop(dataset.photo_root / image, box) for image, box in wanted] if dataset.photo_root else []
    if not views:
        raise InputError(f"{source}: has no photos")
    return views


def import_features(files: Sequence[Path], folder: Path, skip_bad_rows: bool = False) -> tuple[FeatureStore, int]:
    """Streams the files into a store keyed by image id, and returns it with the number of photos read.

    Nothing in such files says how they were made, so a store is known by its first photo's features, and later files
    of the same width are taken to come from the same detector.
    """
    skipped = Problems(files[0])
    photos = read_published_features(files, skipped.add if skip_bad_rows else refuse_bad_row)
    if (first := next(photos, None)) is None:
        skipped.raise_if_any("No row is left to import.")
        raise InputError(f"{files[0]}: holds no features")
    spec = FeatureSpec(
        f"{first[1].shape[1]} published values a region", xxhash.xxh3_64_hexdigest(first[1].tobytes()), IMPORTED
    )
    if (folder / MANIFEST).exists() and (existing := FeatureStore(folder).spec).backbone == spec.backbone:
        spec = existing
    store, count = FeatureStore.create(folder, spec), 0

    def new_entries() -> Iterator[Entry]:
        nonlocal count
        for image_id, values, boxes in tqdm(chain([first], photos), "Importing", unit="photo"):
            count += 1
            features = torch.tensor(values).half()
            if image_id not in store:
                yield image_id, features, torch.tensor(boxes)
            elif not torch.equal(store[image_id][0], features):
                raise InputError(
                    f"{folder}: already has other features for image {image_id}. Import into a new folder."
                )

    store.add(new_entries())
    if skipped.count:
        logger.warning("\n  ".join([f"Bad rows left out: {skipped.count:,}", *skipped.shown]))
    return store, count

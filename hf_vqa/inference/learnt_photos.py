"""The photos that a model learnt from, kept in its config as short digests that tell nothing of their names."""

from collections.abc import Iterable

import xxhash

from hf_vqa.inference.features import StoredPhotos
from hf_vqa.inference.photos import NO_PHOTO
from hf_vqa.models.base import VqaConfig
from hf_vqa.models.processing import Row
from hf_vqa.vision.spec import IMPORTED

DIGITS = 12  # hexadecimal; among a million learnt photos, one other in 280 million is taken for one of them


def photo_digests(photos: StoredPhotos, rows: Iterable[Row]) -> set[str]:
    """One for each distinct photo of the rows: of its bytes, or of its id if its features were imported."""
    keys = (photos.keys[number] for number in set(map(photos.number, rows)) - {NO_PHOTO})
    is_by_id = photos.spec is not None and photos.spec.method == IMPORTED
    wholes = keys if is_by_id else (key.partition("@")[0] for key in keys)  # a box of a photo counts as the photo
    return {xxhash.xxh3_64_hexdigest(key.encode())[:DIGITS] for key in wholes}


def learnt_digests(config: VqaConfig) -> set[str]:
    joined = config.learnt_photos or ""
    return {joined[start : start + DIGITS] for start in range(0, len(joined), DIGITS)}


def record_photos(config: VqaConfig, photos: StoredPhotos, rows: Iterable[Row]) -> None:
    """Adds the rows' photos to those that the config has inherited. A model that never looks gets no record."""
    config.learnt_photos = "".join(sorted(learnt_digests(config) | photo_digests(photos, rows))) or None

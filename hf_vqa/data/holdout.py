"""Chooses validation photos when a source names none."""

from collections.abc import Collection, Mapping

import xxhash

from hf_vqa.files.hashing import file_digest

VALIDATION_SHARE = 0.1


def validation_photos(image_ids: Collection[str]) -> set[str]:
    """About a tenth of them, by a hash of the id, so that reordering or adding rows moves no photo across.

    With few photos the hash may pick none or all; then it picks exactly one, unless there is only one.
    """
    draws = {image_id: xxhash.xxh3_64_intdigest(image_id.encode()) / 2**64 for image_id in image_ids}
    chosen = {image_id for image_id, draw in draws.items() if draw < VALIDATION_SHARE}
    if 0 < len(chosen) < len(draws):
        return chosen
    return {min(draws, key=draws.__getitem__)} if len(draws) > 1 else set()


def validation_files(ids: Mapping[str, str]) -> set[str]:
    """The same for photos on disk, given with their ids, by their bytes: no move matters, and copies stay together."""
    keys = {path: file_digest(path) for path in ids}
    if len(set(keys.values())) == 1:  # nothing but their names tells them apart
        keys = dict(ids)
    chosen = validation_photos(set(keys.values()))
    return {path for path, key in keys.items() if key in chosen}

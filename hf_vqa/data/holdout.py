"""Chooses validation photos when a source names none."""

from collections.abc import Collection

import xxhash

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

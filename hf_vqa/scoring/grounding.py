"""GQA's grounding: how much of a model's attention falls on the objects that a question mentions."""

from collections.abc import Sequence

import numpy as np

from hf_vqa.errors import InputError
from hf_vqa.scoring.boxes import box_area, box_intersection
from hf_vqa.scoring.gqa_records import GqaSceneGraph, Mentions

_BOX_AND_WEIGHT = 5


def _cells(attention: Sequence[Sequence[float]]) -> tuple[np.ndarray, np.ndarray]:
    """The attention's boxes (cells, 4) as x0, y0, x1, y1 from 0 to 1, and their weights (cells,)."""
    size, widths = len(attention), {len(row) for row in attention}
    if widths not in ({size}, {_BOX_AND_WEIGHT}):
        raise InputError("its attention is neither a square map nor a list of [x0, y0, x1, y1, weight]")
    values = np.array(attention, dtype=float)
    if not np.isfinite(values).all():
        raise InputError("its attention holds a value that is not a finite number")
    if widths == {size}:
        # Five boxes have the shape of a 5 x 5 map. Their corners give them away: a map's weights sum to 1 at most.
        is_map = size != _BOX_AND_WEIGHT or values.sum() < 1.01 or (values[:, 2:4] <= values[:, :2]).any()
        if is_map:
            x, y = np.divmod(np.arange(size * size), size)  # the official script's first index is horizontal
            return np.stack([x, y, x + 1, y + 1], axis=1) / size, values.ravel()
    if values[:, :4].max() > 1.01:
        raise InputError("its attention boxes must be fractions of the image's size, not pixels")
    return values[:, :4], values[:, 4]


def grounding_score(attention: Sequence[Sequence[float]], mentions: Mentions, scene: GqaSceneGraph) -> float:
    """Each cell's weight times the share of it inside each mentioned object. Repeats count, so it can exceed 1."""
    cells, weights = _cells(attention)
    mentioned = [*mentions.question.values(), *mentions.full_answer.values()]
    if unknown := [name for name in mentioned if name not in scene.objects]:
        raise InputError(f"it mentions object {unknown[0]}, which its scene graph lacks")
    boxes = [(box.x, box.y, box.x + box.w, box.y + box.h) for box in map(scene.objects.__getitem__, mentioned)]
    regions = np.reshape(boxes, (-1, 1, 4)) / ([scene.width, scene.height] * 2)  # (regions, 1, 4)
    overlaps, areas = box_intersection(regions, cells).sum(0), box_area(cells)  # (cells,)
    return float((weights * overlaps / np.where(areas > 0, areas, 1)).sum())

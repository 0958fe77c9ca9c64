"""The fixed regions of a photo, and how boxes cover patches. Boxes are x1, y1, x2, y2 in 0..1."""

import torch
from torch import Tensor


def tiles(count: int) -> list[list[float]]:
    return [[x / count, y / count, (x + 1) / count, (y + 1) / count] for y in range(count) for x in range(count)]


_HALVES = [[0, 0, 0.5, 1], [0.5, 0, 1, 1], [0, 0, 1, 0.5], [0, 0.5, 1, 1]]
_CENTRES = [[0.15, 0.15, 0.85, 0.85], [0.25, 0.25, 0.75, 0.75]]
WINDOW_BOXES = torch.tensor([*tiles(1), *_HALVES, *_CENTRES, *tiles(2), *tiles(3), *tiles(4)])  # (36, 4)


def patch_coverage(boxes: Tensor, side: int) -> Tensor:
    """(..., 4) boxes to (..., side * side) weights: each patch's share of the box, row by row."""
    edges = torch.linspace(0, 1, side + 1, device=boxes.device)
    low = boxes[..., :2].clamp(0, 0.999)
    high = torch.maximum(boxes[..., 2:], low + 0.001)  # an empty box still takes the patch under it
    overlap = (torch.minimum(high[..., None], edges[1:]) - torch.maximum(low[..., None], edges[:-1])).clamp(min=0)
    weights = (overlap[..., 1, :, None] * overlap[..., 0, None, :]).flatten(-2)
    return weights / weights.sum(-1, keepdim=True)

"""How boxes overlap. Boxes are (..., 4) NumPy arrays or torch tensors of x1, y1, x2, y2, and they broadcast."""

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor

Boxes = TypeVar("Boxes", "ndarray", "Tensor")  # only the methods that both have are used, so neither is imported


def box_area(boxes: Boxes) -> Boxes:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def box_intersection(first: Boxes, second: Boxes) -> Boxes:
    """The area that the boxes share."""
    sides = first[..., 2:].clip(max=second[..., 2:]) - first[..., :2].clip(min=second[..., :2])
    return sides.clip(min=0).prod(-1)


def box_iou(first: Boxes, second: Boxes) -> Boxes:
    """Intersection over union. It is 0 for two empty boxes."""
    shared = box_intersection(first, second)
    return shared / (box_area(first) + box_area(second) - shared).clip(min=1e-9)

"""A batch of photos' regions, as the models take them."""

from collections.abc import Sequence
from functools import cache
from math import isqrt
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hf_vqa.hardware import moved
from hf_vqa.vision.windows import WINDOW_BOXES, patch_coverage


class Regions(NamedTuple):
    """The names are those of the models' inputs. A question with no photo gets one region of zeros."""

    region_features: Tensor  # (photos, regions, features)
    region_boxes: Tensor  # (photos, regions, 4): x1, y1, x2, y2 in 0..1
    region_mask: Tensor  # (photos, regions): False for padding

    @classmethod
    def stack(cls, photos: Sequence[tuple[Tensor, Tensor]]) -> "Regions":
        features, boxes = zip(*photos, strict=True)
        counts = torch.tensor([len(of_photo) for of_photo in features])
        mask = torch.arange(int(counts.max())) < counts[:, None]
        if mask.all():
            return cls(torch.stack(features), torch.stack(boxes), mask)
        return cls(pad_sequence(list(features), batch_first=True), pad_sequence(list(boxes), batch_first=True), mask)

    def to(self, device: torch.device) -> "Regions":
        return Regions(*(moved(tensor, device) for tensor in self))


def pooled_patches(patches: Tensor) -> tuple[Tensor, Tensor]:
    """From a fusion encoder's (1 + patches, features), the far fewer regions that a trainable attention reads."""
    windows = _coverage(isqrt(len(patches) - 1)) @ patches[1:].float()
    return torch.cat([patches[:1], windows.to(patches.dtype)]), _POOLED_BOXES


_POOLED_BOXES = torch.cat([torch.tensor([[0.0, 0, 1, 1]]), WINDOW_BOXES])  # the class token covers the whole photo


@cache
def _coverage(side: int) -> Tensor:
    return patch_coverage(WINDOW_BOXES, side)

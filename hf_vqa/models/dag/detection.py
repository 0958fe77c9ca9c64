"""An open-vocabulary detector: small heads on BLIP's frozen patches, and on where a phrase's tokens look."""

from math import isqrt
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.dag.boxes import TINY, area, cell_centres, intersection, iou, merge_duplicates

GRID = 18  # any other grid of patches is resampled to this one, so that one set of weights serves every resolution
CANDIDATES = 20
READINGS = 3  # states of the fusion encoder that describe a probe
IMPOSSIBLE = -1e4  # a logit that is finite in half precision


class Cells(NamedTuple):
    """What each cell of the grid proposes."""

    states: Tensor  # (probes, cells, width)
    logits: Tensor  # (probes, cells): that it is the middle of an instance, and has its box right
    boxes: Tensor  # (probes, cells, 4), which may pass the photo's edges


class DetectorOutput(NamedTuple):
    presence: Tensor  # (probes,) logits
    boxes: Tensor  # (probes, CANDIDATES, 4), best first
    box_logits: Tensor  # (probes, CANDIDATES): that the box is a further instance; IMPOSSIBLE for padding
    count_logits: Tensor  # (probes, 1 + CANDIDATES) log-probabilities


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def _normalised(features: Tensor) -> Tensor:
    return functional.layer_norm(features, features.shape[-1:])


def _as_image(cells: Tensor) -> Tensor:
    """(rows, cells, channels) to (rows, channels, side, side), without a copy."""
    return cells.unflatten(1, (isqrt(cells.shape[1]), -1)).permute(0, 3, 1, 2)


def _as_cells(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(1, 2)


def _on_grid(cells: Tensor) -> Tensor:
    if cells.shape[1] == GRID**2:
        return cells
    return _as_cells(functional.interpolate(_as_image(cells), (GRID, GRID), mode="bilinear"))


class Convolution(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.convolution = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, cells: Tensor) -> Tensor:
        return cells + _as_cells(self.convolution(_as_image(self.norm(cells).relu())))


class Locator(nn.Module):
    """Gives each cell a score and a box, as FCOS does (Tian et al. 2019)."""

    def __init__(self, feature_size: int, attention_maps: int, width: int) -> None:
        super().__init__()
        self.patches, self.maps = nn.Linear(feature_size, width), nn.Linear(attention_maps, width)
        self.place = nn.Linear(2, width)
        self.blocks = nn.Sequential(*(Convolution(width, dilation) for dilation in (1, 2, 4, 2, 1)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 5)

    def forward(self, patches: Tensor, photo_index: Tensor, attention: Tensor, readings: Tensor) -> Cells:
        centres = cell_centres(GRID, patches.device)
        looks = _on_grid(self.maps(_normalised(attention[..., 1:]).mT))
        cells = looks + _on_grid(self.patches(_normalised(patches[:, 1:])))[photo_index]
        states = self.norm(self.blocks(cells + self.place(centres.to(cells.dtype) - 0.5)))
        logits, shift, size = self.head(states).float().split([1, 2, 2], -1)
        half = size.sigmoid() / 2
        middle = centres + shift * half
        return Cells(states, logits[..., 0], torch.cat([middle - half, middle + half], -1))


class Detector(nn.Module):
    """Tells whether a photo shows what a phrase names, where each instance is, and how many there are.

    `probing.detect` prepares its inputs, and `training.detector.train_detector` teaches it.

    Example:
        >>> detector = Detector(feature_size=768, attention_maps=144)
        >>> patches, attention, readings = torch.randn(1, 325, 768), torch.randn(2, 144, 325), torch.randn(2, 3, 768)
        >>> detector(patches, torch.tensor([0, 0]), attention, readings).boxes.shape
        torch.Size([2, 20, 4])
    """

    def __init__(self, feature_size: int, attention_maps: int, width: int = 96) -> None:
        super().__init__()
        self.locator = Locator(feature_size, attention_maps, width)
        self.presence = _perceptron(READINGS * feature_size, width, 1)
        self.ranker, self.counter = _perceptron(6, width, 1), _perceptron(1, width, 1)

    def forward(self, patches: Tensor, photo_index: Tensor, attention: Tensor, readings: Tensor) -> DetectorOutput:
        """A probe is one phrase read with one photo.

        Args:
            patches: (photos, 1 + patches, feature_size), the class token and then a square grid.
            photo_index: (probes,), which photo each probe read.
            attention: (probes, attention_maps, 1 + patches), the logarithm of the phrase's cross-attention.
            readings: (probes, READINGS, feature_size).
        """
        dtype = self.locator.head.weight.dtype
        cells = self.locator(patches.to(dtype), photo_index, attention.to(dtype), readings.to(dtype))
        presence = self.presence(_normalised(readings.to(dtype)).flatten(1))[:, 0].float()
        winners, boxes, votes = merge_duplicates(cells.boxes.clamp(0, 1), cells.logits.sigmoid() + TINY, CANDIDATES)
        logits = cells.logits.gather(1, winners)
        earlier = logits.sigmoid()[:, None] * torch.ones_like(logits[0]).diag().cumsum(0).tril(-1)
        shared, areas = intersection(boxes[:, :, None], boxes[:, None]), area(boxes) + TINY
        overlaps = iou(boxes[:, :, None], boxes[:, None]), shared / areas[:, :, None], shared / areas[:, None]
        clues = [logits, votes.log1p(), areas.sqrt(), *((overlap * earlier).amax(-1) for overlap in overlaps)]
        logits = logits + self.ranker(torch.stack(clues, -1).to(dtype))[..., 0]
        logits, order = logits.masked_fill(votes == 0, IMPOSSIBLE).sort(dim=1, descending=True, stable=True)
        steps = (logits + self.counter(logits[..., None].to(dtype))[..., 0]).masked_fill(
            logits == IMPOSSIBLE, IMPOSSIBLE
        )
        counts = functional.logsigmoid(presence)[:, None] + steps.cumsum(1).log_softmax(1)
        counts = torch.cat([functional.logsigmoid(-presence)[:, None], counts], 1)
        return DetectorOutput(presence, boxes.gather(1, order[..., None].expand(-1, -1, 4)), logits, counts)

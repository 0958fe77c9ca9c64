"""Feature-wise linear modulation."""

from typing import Any, ClassVar

import torch
from huggingface_hub.dataclasses import strict
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.baselines.flat import FlatConfig, FlatModel
from hf_vqa.models.layers.photos import PhotoLayout
from hf_vqa.models.layers.questions import Question
from hf_vqa.scoring.boxes import box_iou
from hf_vqa.vision.regions import Regions

TAPS = 9  # of a 3 by 3 kernel, row by row
COORDINATES = 4  # a box's edges


@strict
class FilmConfig(FlatConfig):
    """The settings of FiLM (Perez et al. 2018). `hidden_size` is the GRU's width.

    Example:
        as_published = FilmConfig(hidden_size=4096, word_size=200, channels=128, dropout=0)

    Args:
        blocks: Number of modulated residual blocks.
        channels: A block's width, by default half of `hidden_size`. The classifier's are 4 and 8 times as wide.
    """

    model_type = "film"
    class_names: ClassVar[tuple[str, str]] = ("FilmModel", "ClassifierProcessor")

    blocks: int = 4
    channels: int | None = None

    def validate_blocks(self) -> None:
        if self.blocks < 1 or (self.channels is not None and self.channels < 2):
            raise ValueError("blocks must be at least 1, and channels at least 2")


def kernel_taps(boxes: Tensor, mask: Tensor) -> Tensor:
    """(photos, regions, 4) to (photos, regions, TAPS, regions): the regions that each tap of a kernel reads.

    The middle tap reads the region itself. Another reads those that overlap its box once that is moved a step, by
    their IoU, and in all by no more than 1. So on a grid of equal cells these are the taps of a zero-padded kernel.
    """
    taps = torch.arange(TAPS, device=boxes.device)
    steps = torch.stack([taps % 3 - 1, taps // 3 - 1], -1)  # (TAPS, 2) across and down
    shifts = (boxes[..., 2:] - boxes[..., :2])[:, :, None] * steps
    moved = boxes[:, :, None] + torch.cat([shifts, shifts], -1)
    overlaps = box_iou(moved[:, :, :, None], boxes[:, None, None]) * mask[:, None, None]
    itself = torch.eye(boxes.shape[1], device=boxes.device)[:, None]
    return torch.where((taps == TAPS // 2)[:, None], itself, overlaps / overlaps.sum(-1, keepdim=True).clamp(min=1))


def _normalised(states: Tensor) -> Tensor:
    return functional.layer_norm(states, states.shape[-1:])


class _Convolution(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(TAPS * inputs, outputs)

    def over(self, states: Tensor, taps: Tensor) -> Tensor:
        """(rows, regions, inputs) to (rows, regions, outputs)."""
        return self(torch.einsum("prtn,pnc->prtc", taps, states).flatten(2))


class _Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.projection = nn.Linear(channels + COORDINATES, channels)  # a 1 by 1 convolution
        self.convolution = _Convolution(channels, channels)

    def forward(self, states: Tensor, coordinates: Tensor, taps: Tensor, modulation: Tensor) -> Tensor:
        """(questions, regions, channels) to the same, given (questions, 2 * channels) from the question."""
        change, beta = modulation[:, None].chunk(2, -1)
        gamma = 1 + change  # so that the block starts by passing its features on
        states = self.projection(torch.cat([states, coordinates], -1)).relu()
        return states + (gamma * _normalised(self.convolution.over(states, taps)) + beta).relu()  # eq. 2


class FilmModel(FlatModel):
    """The question scales and shifts the channels of a residual network, whose result is max-pooled.

    Perez et al. 2018, "FiLM: Visual Reasoning with a General Conditioning Layer". Regions force three departures:

    - They need not form a grid, so a 3 by 3 kernel finds a region's neighbours by their boxes (`kernel_taps`).
    - A box's four edges stand in for the two coordinate maps.
    - Layer normalisation stands in for batch normalisation, whose statistics would depend on the padding.

    A region's attention is its share of the pooled channels, as in the paper's pictures.

    Example:
        train("my-data", "runs/film", {"model": "film"})
    """

    config: FilmConfig
    # Its residual blocks learn slowly at the rate that suits the other baselines.
    training_defaults: ClassVar[dict[str, Any]] = FlatModel.training_defaults | {"learning_rate": 5e-4}

    def __init__(self, config: FilmConfig) -> None:
        super().__init__(config)
        channels = config.channels or max(2, config.hidden_size // 2)
        self.stem = _Convolution(config.feature_size, channels)
        self.generator = nn.Linear(config.hidden_size, config.blocks * 2 * channels)  # eq. 1
        self.blocks = nn.ModuleList(_Block(channels) for _ in range(config.blocks))
        self.widen = nn.Linear(channels + COORDINATES, 4 * channels)
        self.hidden = nn.Sequential(nn.Linear(4 * channels, 8 * channels), nn.ReLU(), nn.Dropout(config.dropout))
        self.slot_output = nn.Linear(8 * channels, len(self.slots))
        self.post_init()

    def read(self, regions: Regions, layout: PhotoLayout, question: Question) -> tuple[Tensor, Tensor]:
        features, boxes, mask = regions
        taps, coordinates = kernel_taps(boxes.float(), mask).to(features.dtype), (2 * boxes - 1).to(features.dtype)
        states = _normalised(self.stem.over(features, taps)).relu()
        states, coordinates, taps, mask = map(layout.per_question, (states, coordinates, taps, mask))
        modulations = self.generator(question.summary).chunk(len(self.blocks), -1)
        for block, modulation in zip(self.blocks, modulations, strict=True):
            states = block(states, coordinates, taps, modulation)
        states = _normalised(self.widen(torch.cat([states, coordinates], -1)))
        pooled, sources = states.masked_fill(~mask[..., None], -torch.inf).max(1)  # (questions, 4 * channels)
        votes = torch.zeros_like(mask, dtype=torch.float32).scatter_add(1, sources, torch.ones_like(sources).float())
        return self.hidden(pooled.relu()), votes / sources.shape[1]

"""Multimodal factorized high-order pooling, with co-attention."""

from itertools import accumulate
from typing import ClassVar

import torch
from huggingface_hub.dataclasses import strict
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.baselines.flat import FlatConfig, FlatModel, LstmQuestionEncoder
from hf_vqa.models.layers.photos import PhotoLayout, masked_softmax
from hf_vqa.models.layers.questions import INPUT_LENGTH, Question
from hf_vqa.vision.regions import Regions

ROOT_EPSILON = 1e-4  # a square root's slope at zero is infinite


@strict
class MfhConfig(FlatConfig):
    """The settings of MFH (Yu et al. 2018). `hidden_size` is also o, the width of a block's output.

    Example:
        mfb = MfhConfig(hidden_size=1000, order=1)

    Args:
        order: p, the number of MFB blocks in the cascade.
        factors: k, the number of products that are summed into each output.
        glimpses: Number of attention maps over the words, and over the regions.
        product_dropout: Drop rate on each block's products.
    """

    model_type = "mfh"
    class_names: ClassVar[tuple[str, str]] = ("MfhModel", "ClassifierProcessor")

    order: int = 2
    factors: int = 5
    glimpses: int = 2
    product_dropout: float | int = 0.1

    def validate_pooling(self) -> None:
        if min(self.order, self.factors, self.glimpses) < 1 or not 0 <= self.product_dropout < 1:
            raise ValueError("order, factors and glimpses must be at least 1, and product_dropout from 0 to below 1")


class _HighOrderPooling(nn.Module):
    def __init__(self, config: MfhConfig, visual_size: int) -> None:
        super().__init__()
        self.order, self.factors = config.order, config.factors
        expanded = config.order * config.hidden_size * config.factors  # every block's U, or V, side by side
        self.visual = nn.Linear(visual_size, expanded)
        self.question = nn.Linear(config.glimpses * config.hidden_size, expanded)
        self.dropout = nn.Dropout(config.product_dropout)

    def forward(self, visual: Tensor, question: Tensor) -> Tensor:
        """Takes the results of its two projections, and gives (..., order * hidden)."""
        blocks = self.dropout(visual * question).float().chunk(self.order, -1)
        cascade = accumulate(blocks, torch.mul)  # each block's products, times those of the blocks before it
        return torch.cat([self._squeezed(products) for products in cascade], -1).to(visual.dtype)

    def _squeezed(self, products: Tensor) -> Tensor:
        pooled = products.unflatten(-1, (-1, self.factors)).sum(-1)
        rooted = pooled * (pooled.abs() + ROOT_EPSILON).rsqrt()  # power normalisation
        return INPUT_LENGTH * functional.normalize(rooted, dim=-1)  # a scale that the next layer could absorb


class _Glimpses(nn.Sequential):
    def __init__(self, inputs: int, config: MfhConfig) -> None:
        width = config.hidden_size
        super().__init__(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, config.glimpses))

    def attention(self, items: Tensor, mask: Tensor) -> Tensor:
        """(questions, items, inputs) to (questions, glimpses, items)."""
        return masked_softmax(self(items).mT, mask[:, None])


class MfhModel(FlatModel):
    """Attends to the words, then to the regions, and fuses the two by cascaded low-rank bilinear products.

    This is MFH+CoAtt of Yu et al. 2018, "Beyond Bilinear: Generalized Multimodal Factorized High-order Pooling for
    Visual Question Answering". The default loss has the gradient of the paper's KL divergence. Since the number of
    regions varies, each one's fused vector is normalised alone, where the authors' code normalises the whole grid.
    The attention that it gives is the glimpses' mean.

    Example:
        train("my-data", "runs/mfh", {"model": "mfh"})
    """

    config: MfhConfig

    def __init__(self, config: MfhConfig) -> None:
        super().__init__(config, LstmQuestionEncoder(config))
        fused_size = config.order * config.hidden_size
        self.dropout = nn.Dropout(config.dropout)
        self.word_glimpses = _Glimpses(config.hidden_size, config)
        self.attention_pooling = _HighOrderPooling(config, config.feature_size)
        self.region_glimpses = _Glimpses(fused_size, config)
        self.answer_pooling = _HighOrderPooling(config, config.glimpses * config.feature_size)
        self.slot_output = nn.Linear(fused_size, len(self.slots))
        self.post_init()

    def read(self, regions: Regions, layout: PhotoLayout, question: Question) -> tuple[Tensor, Tensor]:
        features, words = regions.region_features, self.dropout(question.words)
        asked = (self.word_glimpses.attention(words, question.mask) @ words).flatten(1)
        pooling = self.attention_pooling
        fused = pooling(layout.per_question(pooling.visual(features)), pooling.question(asked)[:, None])
        attention = self.region_glimpses.attention(fused, layout.per_question(regions.region_mask))
        seen, pooling = layout.matmul(attention, features).flatten(1), self.answer_pooling
        return pooling(pooling.visual(seen), pooling.question(asked)), attention.mean(1)

"""Regions stay once per photo, however many questions ask about them."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.layers.transfer import Array, on_device, on_host


class PhotoLayout:
    """Seats each question beside its photo, so that all of a photo's questions meet its regions in one product."""

    def __init__(self, photo_index: Array, photos: int, device: torch.device) -> None:
        index = on_host(photo_index)
        counts = np.bincount(index, minlength=photos)
        order = np.argsort(index, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(index)) - (counts.cumsum() - counts)[index[order]]
        self.shape = (photos, int(counts.max()))
        seats = index * self.shape[1] + rank
        self.is_seated = len(index) == photos * self.shape[1] and bool((seats == np.arange(len(index))).all())
        self.index, self.seats = on_device(index, device), on_device(seats, device)

    def per_question(self, of_photos: Tensor) -> Tensor:
        """(photos, ...) to (questions, ...)."""
        return of_photos.index_select(0, self.index)

    def matmul(self, of_questions: Tensor, of_photos: Tensor) -> Tensor:
        """(questions, ..., inner) times its photo's (photos, inner, outer), giving (questions, ..., outer)."""
        rows = of_questions
        if not self.is_seated:
            rows = rows.new_zeros(self.shape[0] * self.shape[1], *rows.shape[1:]).index_copy(0, self.seats, rows)
        products = torch.bmm(rows.reshape(self.shape[0], -1, rows.shape[-1]), of_photos).view(*rows.shape[:-1], -1)
        return products if self.is_seated else products.index_select(0, self.seats)


class Centring(nn.Module):
    """Unit vectors about the training data's mean. Raw embeddings all point much the same way."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(size))

    def fit(self, vectors: Tensor) -> None:
        self.mean.copy_(functional.normalize(vectors.float(), dim=-1).mean(0))

    @torch.no_grad()
    def forward(self, vectors: Tensor, length: float = 1.0) -> Tensor:
        """(..., size) to the same shape, with the given length. Zeros, which stand for nothing, stay zeros."""
        centred = vectors.to(self.mean.device, torch.float32, non_blocking=True, copy=True)
        centred.addcmul_(centred.norm(dim=-1, keepdim=True), self.mean, value=-1)
        return centred.mul_(length / centred.norm(dim=-1, keepdim=True).clamp(min=1e-6)).to(self.mean.dtype)


class SharedDropout(nn.Dropout):
    """Drops the same features from all of a photo's regions. A mask for each region costs more than its layer."""

    def forward(self, features: Tensor) -> Tensor:
        return features * super().forward(torch.ones_like(features[:, :1])) if self.training and self.p else features


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.float().masked_fill(~mask, torch.finfo(torch.float32).min).softmax(-1).to(scores.dtype)

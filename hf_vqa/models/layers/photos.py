"""Regions stay once per photo, however many questions ask about them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

IMPOSSIBLE = -1e4  # the logit of what is ruled out; it is finite in half precision


class PhotoGrid(NamedTuple):
    """The questions in a grid with a row for each photo. A short row is filled with question 0."""

    questions: Tensor  # (photos, the most questions on one)
    cells: Tensor  # (questions,) each one's place in the flattened grid

    @classmethod
    def of(cls, photo_index: np.ndarray, photos: int) -> "PhotoGrid":
        counts = np.bincount(photo_index, minlength=photos)
        order = np.argsort(photo_index, kind="stable")
        column = np.empty_like(order)
        column[order] = np.arange(len(order)) - (counts.cumsum() - counts)[photo_index[order]]
        questions = np.zeros((photos, counts.max()), np.int64)
        questions[photo_index, column] = np.arange(len(order))
        return cls(torch.from_numpy(questions), torch.from_numpy(photo_index * counts.max() + column))


class PhotoLayout(NamedTuple):
    """Ties questions to their photos. With the collator's `grid`, a photo's regions are not copied for each one.

    Example:
        scores = PhotoLayout(photo_index).matmul(queries, regions.mT)
    """

    index: Tensor  # type: ignore[assignment]  # (questions,)
    grid: PhotoGrid | None = None

    def per_question(self, of_photos: Tensor) -> Tensor:
        """(photos, ...) to (questions, ...)."""
        return of_photos.index_select(0, self.index)

    def matmul(self, of_questions: Tensor, of_photos: Tensor) -> Tensor:
        """(questions, ..., inner) times its photo's (photos, inner, outer), giving (questions, ..., outer)."""
        if self.grid is None:
            rows, matrices = of_questions, self.per_question(of_photos)
        else:
            rows, matrices = of_questions.index_select(0, self.grid.questions.flatten()), of_photos
        products = torch.bmm(rows.reshape(matrices.shape[0], -1, rows.shape[-1]), matrices)
        products = products.reshape(*rows.shape[:-1], matrices.shape[-1])
        return products if self.grid is None else products.index_select(0, self.grid.cells)


class Centring(nn.Module):
    """Unit vectors about the training data's mean. Raw embeddings all point much the same way.

    Example:
        centring = Centring(768)
        centring.fit(sample)
        unit_vectors = centring(features)
    """

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(shape))

    @torch.no_grad()
    def fit(self, vectors: Tensor) -> None:
        self.mean.copy_(nn.functional.normalize(vectors.float(), dim=-1).mean(0))

    def forward(self, vectors: Tensor, length: float = 1.0) -> Tensor:
        """(..., size) to the same shape, with the given length. Zeros, which stand for nothing, stay zeros."""
        return as_autocast(self._centred(vectors, length))

    def _centred(self, vectors: Tensor, length: float = 1.0) -> Tensor:
        centred = vectors.to(self.mean.device, torch.float32, copy=True)
        # Two more copies of a batch's regions would cost a CPU a tenth of a step, so only a gradient gets them.
        subtract, scale = (torch.addcmul, torch.mul) if centred.requires_grad else (Tensor.addcmul_, Tensor.mul_)
        centred = subtract(centred, centred.norm(dim=-1, keepdim=True), self.mean, value=-1)
        return scale(centred, length / centred.norm(dim=-1, keepdim=True).clamp(min=1e-6)).to(self.mean.dtype)


class Standardising(Centring):
    """Centring in which each dimension has the same spread. In a field that the backbone never saw, the dimensions
    that tell photos apart are often the faint ones.

    Example:
        standardising = Standardising(768)
        standardising.fit(sample)
    """

    def __init__(self, *shape: int) -> None:
        super().__init__(*shape)
        self.gain = nn.Buffer(torch.ones(shape))

    @torch.no_grad()
    def fit(self, vectors: Tensor) -> None:
        super().fit(vectors)
        variance = nn.functional.normalize(vectors.float(), dim=-1).var(0, correction=0)
        self.gain.copy_((variance + 0.1 * variance.mean(-1, keepdim=True) + 1e-8).rsqrt())

    def forward(self, vectors: Tensor, length: float = 1.0) -> Tensor:
        scaled = self._centred(vectors) * self.gain
        return scaled * (length / scaled.norm(dim=-1, keepdim=True).clamp(min=1e-6))


class SharedDropout(nn.Dropout):
    """Drops the same features from all of a photo's regions. A mask for each region costs more than its layer."""

    def forward(self, features: Tensor) -> Tensor:
        return features * super().forward(torch.ones_like(features[:, :1])) if self.training and self.p else features


def as_autocast(values: Tensor) -> Tensor:
    """Casts once, where autocast would do so again for each product."""
    kind = values.device.type
    is_casting = kind != "meta" and torch.is_autocast_enabled(kind)
    return values.to(torch.get_autocast_dtype(kind)) if is_casting else values


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.float().masked_fill(~mask, torch.finfo(torch.float32).min).softmax(-1).to(scores.dtype)

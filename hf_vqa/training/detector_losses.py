"""The detector's losses. True boxes are (probes, instances, 4), padded with empty ones."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from hf_vqa.models.dag.boxes import SAME_THING, TINY, cell_centres
from hf_vqa.models.dag.detection import CANDIDATES, GRID, Cells, Instances
from hf_vqa.models.layers.photos import IMPOSSIBLE
from hf_vqa.scoring.boxes import box_area, box_iou
from hf_vqa.training.detector_examples import Example


def true_boxes(examples: Sequence[Example], mirror: bool) -> Tensor:
    x1, y1, x2, y2 = pad_sequence([torch.tensor(example.boxes) for example in examples], batch_first=True).unbind(-1)
    return torch.stack([1 - x2, y1, 1 - x1, y2] if mirror else [x1, y1, x2, y2], -1)


def presence_loss(logits: Tensor, examples: Sequence[Example]) -> Tensor:
    """Each example's cross-entropy, allowing that its label may be wrong (Patrini et al. 2017)."""
    present, doubt = logits.new_tensor([(example.present, example.doubt) for example in examples]).T
    agreement = logits * (2 * present - 1)
    return -torch.logaddexp(functional.logsigmoid(agreement), functional.logsigmoid(-agreement) + (doubt + TINY).log())


def cell_loss(cells: Cells, truth: Tensor) -> Tensor:
    """Cells near an instance's middle learn its box. Their scores learn how good it is (Li et al. 2020)."""
    middles, sizes = (truth[..., :2] + truth[..., 2:]) / 2, (truth[..., 2:] - truth[..., :2]).clamp(min=1.5 / GRID)
    distances = ((cell_centres(GRID, truth.device) - middles[:, :, None]) / sizes[:, :, None]).square().sum(-1)
    nearness = (-10 * (distances - distances.amin(-1, keepdim=True))).exp() * (box_area(truth) > 0)[..., None]
    nearness, owner = nearness.max(1)  # (probes, cells)
    wanted = truth.gather(1, owner[..., None].expand(-1, -1, 4))
    overlap = box_iou(cells.boxes, wanted)
    error = (cells.boxes - wanted).abs().unflatten(-1, (2, 2)).sum(-2) / sizes.gather(
        1, owner[..., None].expand(-1, -1, 2)
    )
    # Large things and crowds weigh more than others, but by less than their cells.
    weights = nearness * (nearness > 0.1)
    weights = (
        weights
        / weights.new_zeros(truth.shape[:2]).scatter_add(1, owner, weights).gather(1, owner).clamp(min=1).sqrt()
    )
    quality = nearness * (0.25 + 0.75 * overlap.detach())
    focus = (quality - cells.logits.sigmoid()).square()
    scoring = focus * functional.binary_cross_entropy_with_logits(cells.logits, quality, reduction="none")
    boxing = weights * (1 - overlap + 0.25 * error.sum(-1).log1p())
    return ((scoring + boxing).sum(1) / weights.sum(1).clamp(min=2).sqrt()).mean()


def ranking_loss(instances: Instances, truth: Tensor) -> Tensor:
    """Of the boxes that fit an instance, the first is right and the rest are duplicates. Each probe's loss."""
    overlap, nearest = box_iou(instances.boxes[:, :, None], truth[:, None]).max(-1)
    fits = functional.one_hot(nearest, truth.shape[1]) * (overlap >= SAME_THING)[..., None]
    is_first = (fits * (fits.cumsum(1) == 1)).sum(-1).float()
    losses = functional.binary_cross_entropy_with_logits(instances.logits, is_first, reduction="none")
    return (losses * (instances.logits > IMPOSSIBLE)).sum(1)


def count_loss(count_logits: Tensor, examples: Sequence[Example]) -> Tensor:
    """Each probe's loss, from the log-probabilities of 1, 2, ... It is 0 for a count unknown or out of reach."""
    counts = count_logits.new_tensor([len(example.boxes) * example.counted for example in examples], dtype=torch.long)
    likelihood = count_logits.gather(1, (counts[:, None] - 1).clamp(0, CANDIDATES - 1))[:, 0]
    return -likelihood * ((counts > 0) & (likelihood > IMPOSSIBLE / 2))

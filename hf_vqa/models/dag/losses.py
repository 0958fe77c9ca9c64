"""DAG's objectives. Each returns a sum over the questions."""

import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.models.classifier.modeling import IMPOSSIBLE
from hf_vqa.vision.windows import box_iou


def joint_loss(log_probabilities: Tensor, is_real: Tensor, weights: Tensor) -> Tensor:
    """Takes (questions, answers, senses) of log p(group) p(concept | group), and (questions, answers) soft targets.

    Any sense of an answer will do, so the model finds out for itself when "orange" is a colour.
    """
    of_answers = log_probabilities.masked_fill(~is_real, IMPOSSIBLE).logsumexp(-1)
    return -(of_answers * weights / weights.sum(-1, keepdim=True).clamp(min=1e-6)).sum()


def binary_cross_entropy(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    """On probabilities that a softmax or a sigmoid gave. Returns a sum for each row."""
    return -(targets * log_probabilities + (1 - targets) * torch.log1p(-(1 - 1e-6) * log_probabilities.exp())).sum(-1)


def scatter_targets(like: Tensor, rows: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """Zeros with `values` at the given places. Values that meet are added, up to one."""
    places = (rows * like.shape[1] + columns).flatten()
    return like.new_zeros(like.numel()).index_add_(0, places, values.flatten()).clamp_(max=1).view_as(like)


def grounding_loss(attention: Tensor, boxes: Tensor, target_boxes: Tensor) -> Tensor:
    """Cross-entropy against regions' overlap with the target. A target of zeros overlaps nothing, and adds nothing."""
    overlap = functional.normalize(box_iou(boxes, target_boxes[:, None]) ** 2, p=1, dim=-1)  # (questions, regions)
    return -(overlap * (attention.float() + 1e-6).log()).sum()

"""DAG's objectives. Each returns a sum over the questions."""

import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.models.classifier.modeling import IMPOSSIBLE
from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.tasks import Targets
from hf_vqa.models.layers.transfer import on_device
from hf_vqa.scoring.boxes import box_iou


def answer_loss(
    config: DagConfig, group_logits: Tensor, concept_logits: Tensor, targets: Targets, part: str
) -> Tensor:
    """Takes (questions, groups) and (tasks, slots) log-probabilities. A `part` leaves out the other's half."""
    tasks, slots, groups, is_real, weights = (on_device(values, group_logits.device) for values in targets)
    questions = torch.arange(len(group_logits), device=group_logits.device)[:, None, None]
    group_weight, concept_weight = float(part != "recognizer" and not config.given_group), float(part != "groups")
    if config.objective == "joint":
        joint = group_weight * group_logits[questions, groups] + concept_weight * concept_logits[tasks, slots]
        # Any sense of an answer will do, so the model finds out for itself when "orange" is a colour.
        of_answers = joint.masked_fill(~is_real, IMPOSSIBLE).logsumexp(-1)
        return -(of_answers * functional.normalize(weights, p=1)).sum()

    votes = weights[..., None] * is_real
    group_targets = scatter_targets(group_logits, questions, groups, votes)
    concept_targets = scatter_targets(concept_logits, tasks, slots, votes)
    group_loss = binary_cross_entropy(group_logits, group_targets)
    if config.recognizer == "single-label":
        concept_loss = -(concept_targets * concept_logits).sum()
    else:
        concept_loss = binary_cross_entropy(concept_logits, concept_targets)
    group_weight *= config.group_loss_weight if part == "all" else 1  # section III-C: lambda L_z + L_y
    return group_weight * group_loss + concept_weight * concept_loss


def binary_cross_entropy(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    """On probabilities that a softmax or a sigmoid gave. A row with no known answer adds nothing."""
    log_complements = torch.log1p(-(1 - 1e-6) * log_probabilities.clamp(min=-30).exp())  # underflow is slow
    return -((targets * log_probabilities + (1 - targets) * log_complements).sum(-1) * targets.any(-1)).sum()


def scatter_targets(like: Tensor, rows: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """Zeros with `values` at the given places. Values that meet are added, up to one."""
    places = (rows * like.shape[1] + columns).flatten()
    return like.new_zeros(like.numel()).index_add_(0, places, values.flatten()).clamp_(max=1).view_as(like)


def grounding_loss(attention: Tensor, boxes: Tensor, target_boxes: Tensor) -> Tensor:
    """Cross-entropy against regions' overlap with the target. A target of zeros overlaps nothing, and adds nothing."""
    overlap = functional.normalize(box_iou(boxes, target_boxes[:, None]) ** 2, p=1, dim=-1)  # (questions, regions)
    return -(overlap * (attention.float() + 1e-6).log()).sum()

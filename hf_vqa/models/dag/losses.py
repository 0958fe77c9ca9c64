"""DAG's objectives (section III-C). Each returns a sum over the questions."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.slots import SlotTable
from hf_vqa.models.layers.photos import IMPOSSIBLE
from hf_vqa.scoring.boxes import box_iou


class Targets(NamedTuple):
    """Where the true answers lie. All but `weights` are (questions, answers, senses)."""

    questions: Tensor
    groups: Tensor
    slots: Tensor
    is_real: Tensor
    weights: Tensor  # (questions, answers) soft targets

    @classmethod
    def of(cls, ids: Tensor, weights: Tensor, table: SlotTable) -> "Targets":
        """From (questions, answers) slots and their weights, which are zero for padding."""
        senses = table.senses[ids]
        slots, is_real = senses.clamp(min=0), (senses >= 0) & (weights > 0)[..., None]
        questions = torch.arange(ids.shape[0], device=ids.device)[:, None, None].expand_as(slots)
        return cls(questions, table.group_of[slots], slots, is_real, weights)


class Recognised(NamedTuple):
    """One recognizer's results, and where the targets that it is in charge of lie among them."""

    log_probabilities: Tensor  # (rows, columns) of p(concept | group)
    rows: Tensor  # (questions, answers, senses), like the next two
    columns: Tensor
    is_in_charge: Tensor

    def of_targets(self) -> Tensor:
        return self.log_probabilities[self.rows, self.columns] * self.is_in_charge


def answer_loss(
    config: DagConfig, group_logits: Tensor, recognised: list[Recognised], targets: Targets, part: str
) -> Tensor:
    """Takes (questions, groups) log-probabilities. A `part` leaves out the other's half."""
    group_weight, concept_weight = float(part != "recognizer" and not config.given_group), float(part != "groups")
    if config.objective == "joint":
        of_concepts = sum(results.of_targets() for results in recognised)
        joint = group_weight * group_logits[targets.questions, targets.groups] + concept_weight * of_concepts
        # Any sense of an answer will do, so the model finds out for itself when "orange" is a colour.
        of_answers = joint.masked_fill(~targets.is_real, IMPOSSIBLE).logsumexp(-1)
        return -(of_answers * functional.normalize(targets.weights, p=1)).sum()

    votes = targets.weights[..., None] * targets.is_real
    group_targets = scatter_targets(group_logits, targets.questions, targets.groups, votes)
    loss = binary_cross_entropy(group_logits, group_targets)  # L_z
    loss = loss * group_weight * (config.group_loss_weight if part == "all" else 1)
    for log_probabilities, rows, columns, is_in_charge in recognised:  # L_y
        wanted = scatter_targets(log_probabilities, rows, columns, votes * is_in_charge)
        if config.recognizer == "single-label":
            loss = loss - concept_weight * (wanted * log_probabilities).sum()
        else:
            loss = loss + concept_weight * binary_cross_entropy(log_probabilities, wanted)
    return loss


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

"""Concepts tied to the backbone's text embeddings, so that rare ones work and new ones need no training."""

import torch
from torch import Tensor, nn

from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.layers.zero import ZeroEmbedding, ZeroLinear

ANCHOR_SCALE = 12  # a cosine's first weight in a concept's logit; each group then learns its own
FIRST_GROUP_GAIN = 0.6
SCALAR_RATE = 5  # a lone scalar moves by the learning rate at most, which is too slow for a short run


class ConceptAnchors(nn.Module):
    """The concepts' prior where the backbone has a text tower. It is not in the DAG paper.

    Example:
        fits = ConceptAnchors(config, fused_size=512, groups=150)(grounded.query, grounded.fused)
    """

    def __init__(self, config: DagConfig, fused_size: int, groups: int) -> None:
        super().__init__()
        self.slot_anchors = nn.Buffer(torch.zeros(len(config.id2label), config.anchor_width))
        self.scales = ZeroEmbedding(groups, 1)
        self.group_gain = ZeroEmbedding(1, 1)
        self.expectation = ZeroLinear(fused_size, config.anchor_width) if config.recognizer_sees_question else None

    def forward(self, query: Tensor, fused: Tensor) -> Tensor:
        """(questions, anchor) to (questions, slots): how well each concept's name fits what was looked at."""
        if self.expectation is not None:  # like-named concepts share what the question makes likely
            query = query + 0.02 * self.expectation(fused)
        return ((ANCHOR_SCALE * query) @ self.slot_anchors.T).float()

    def concept_scales(self, groups: Tensor) -> Tensor:
        """How far each of these groups has learnt to trust the names."""
        return (SCALAR_RATE * self.scales(groups)[..., 0]).exp()

    def group_scores(self, masses: Tensor) -> Tensor:
        """(questions, groups): a group is likelier when one of its concepts is in sight."""
        return masses * (FIRST_GROUP_GAIN + SCALAR_RATE * self.group_gain.weight)

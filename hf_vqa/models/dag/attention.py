"""Attention over regions (eq. 4), and matching the question's words with regions directly."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.layers.mac import MacCells
from hf_vqa.models.layers.photos import PhotoLayout
from hf_vqa.models.layers.questions import INPUT_LENGTH, Question, WordAnchors


class SoftAttention(nn.Module):
    """Eq. 4 of the DAG paper: how well each region fits the question."""

    def __init__(self, config: DagConfig) -> None:
        super().__init__()
        self.regions = nn.Linear(config.feature_size, config.hidden_size)
        self.boxes = nn.Linear(4, config.hidden_size, bias=False)  # lets "left" and "above" mean something
        self.question = nn.Linear(config.hidden_size, config.hidden_size)
        self.scale = 2 * config.hidden_size**-0.5

    def forward(
        self, features: Tensor, boxes: Tensor, mask: Tensor, layout: PhotoLayout, question: Question
    ) -> Tensor:
        """(photos, regions, features) and their boxes to (questions, regions) scores."""
        keys = self.regions(features)
        keys = torch.addmm(keys.flatten(0, 1), 2 * boxes.flatten(0, 1).to(keys.dtype) - 1, self.boxes.weight.T)
        keys = relu(keys, inplace=True).unflatten(0, features.shape[:2])
        return layout.matmul(relu(self.question(question.summary)), keys.transpose(1, 2)) * self.scale  # eq. 4


class MacAttention(nn.Module):
    """Only MAC's attention is used. Its memory would carry the question into the recognizer."""

    def __init__(self, config: DagConfig) -> None:
        super().__init__()
        self.cells = MacCells(config.feature_size, config.hidden_size, config.mac_steps, config.dropout / 2)

    def forward(
        self, features: Tensor, boxes: Tensor, mask: Tensor, layout: PhotoLayout, question: Question
    ) -> Tensor:
        return self.cells(features, mask, layout, question)[0]


class WordMatching(nn.Module):
    """Uses what the backbone already knows: how well each word of the question fits each region."""

    def __init__(self, config: DagConfig) -> None:
        super().__init__()
        self.gates = nn.Linear(config.hidden_size, 2)
        self.word_roles = nn.Linear(config.hidden_size, config.hidden_size)
        self.statistics = nn.Linear(4, config.hidden_size)
        is_one_space = config.anchor_width == config.feature_size
        self.to_anchors = nn.Identity() if is_one_space else nn.Linear(config.feature_size, config.anchor_width, False)

    def matches(self, anchors: WordAnchors, features: Tensor, layout: PhotoLayout) -> Tensor:
        """(questions, words, regions): ten times the cosine, which is of the order of one. Padding gives zeros."""
        return anchors.against(self.to_anchors(features), layout) * (10 / INPUT_LENGTH)

    def attention_scores(self, matches: Tensor, question: Question) -> Tensor:
        """(questions, regions): look where the words that matter are."""
        return ((question.through(self.gates)[..., :1] + 0.3) * matches).sum(1)

    def evidence(
        self, matches: Tensor, question: Question, attention: Tensor, mask: Tensor, largest: Tensor
    ) -> Tensor:
        """(questions, hidden): whether a word is anywhere, in the largest region, throughout, and where we look."""
        best = matches.masked_fill(~mask[:, None], -10).amax(-1)
        mean = matches.sum(-1) / mask.sum(-1, keepdim=True)
        overall = matches.gather(2, largest[:, None, None].expand(-1, matches.shape[1], 1))[..., 0]
        statistics = [best, overall, mean, (matches * attention[:, None]).sum(-1), torch.ones_like(best)]
        roles = question.through(lambda words: relu(self.word_roles(words)))
        # This is (roles * self.statistics(...)).sum(1). Summing first spares three tensors of the roles' size.
        sums = (torch.stack(statistics, 1) * question.mask[:, None]) @ roles  # (questions, 5, hidden)
        return (sums * torch.cat([self.statistics.weight.T, self.statistics.bias[None]])).sum(1) / 3

    def mentioned(self, question: Question, anchors: WordAnchors) -> Tensor:
        """(questions, anchor): draws the answer towards words on offer ("red or blue?"), and away from the rest."""
        return anchors.weighted_sum(question.through(self.gates)[..., 1]) / 2

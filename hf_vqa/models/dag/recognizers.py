"""The Dynamic Concept Recognizer (eq. 10-12) and the paper's flat alternatives.

Each takes (rows, inputs) features and a list of *tasks*, a row and a group each, and returns (tasks, width) hidden
features for its `slot_output` layer.
"""

import torch
from torch import Tensor, nn

from hf_vqa.models.dag.configuration import DagConfig

SHARING_GAIN = 10  # R has few gradients per group, so its logits move this much faster


class ZeroLinear(nn.Linear):
    """Starts from zero, and so adds only what training teaches it: an unseen concept is left to its anchor."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)


class ZeroEmbedding(nn.Embedding):
    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)


class DynamicConceptRecognizer(nn.Module):
    def __init__(self, config: DagConfig, inputs: int, groups: int) -> None:
        super().__init__()
        self.count = config.candidates if config.recognizer == "shared" else groups
        self.candidates = nn.Linear(inputs, self.count * config.candidate_size)
        self.sharing = ZeroEmbedding(groups, self.count) if config.recognizer == "shared" else None
        self.dropout = nn.Dropout(config.dropout)
        self.slot_output = ZeroLinear(config.candidate_size, len(config.id2label))

    def sharing_weights(self) -> Tensor:
        """R, (groups, candidates). Each row sums to one."""
        if self.sharing is None:
            return torch.eye(self.count, device=self.slot_output.weight.device)
        return (SHARING_GAIN * self.sharing.weight).softmax(-1)

    def forward(self, features: Tensor, rows: Tensor, groups: Tensor) -> Tensor:
        candidates = self.dropout(self.candidates(features).tanh()).unflatten(1, (self.count, -1))  # eq. 10
        hidden = self.sharing_weights().index_select(0, groups)[:, None] @ candidates.index_select(0, rows)  # eq. 11
        return hidden[:, 0]


class FlatRecognizer(nn.Module):
    """S-L and M-L: one perceptron over all concepts, told the group by a small embedding."""

    def __init__(self, config: DagConfig, inputs: int, groups: int) -> None:
        super().__init__()
        self.group_embedding = nn.Embedding(groups, 10)
        width = 2 * config.hidden_size
        self.hidden = nn.Sequential(nn.Linear(inputs + 10, width), nn.Tanh(), nn.Dropout(config.dropout))
        self.slot_output = ZeroLinear(width, len(config.id2label))

    def forward(self, features: Tensor, rows: Tensor, groups: Tensor) -> Tensor:
        return self.hidden(torch.cat([features[rows], self.group_embedding(groups)], -1))

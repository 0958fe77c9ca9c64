"""The Dynamic Concept Recognizer (eq. 10-12) and the paper's flat alternatives."""

import torch
from torch import Tensor, nn

from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.slots import TILE, SlotTable
from hf_vqa.models.layers.zero import ZeroEmbedding, ZeroLinear

SHARING_GAIN = 10  # R has few gradients per group, so its logits move this much faster
FEW_CANDIDATES = 2  # scoring every slot with each of these costs less than gathering the slots' weights


class DynamicConceptRecognizer(nn.Module):
    """DAG's section III-B3: a recognizer for each group, mixed from candidates that all the groups share.

    Example:
        scores = DynamicConceptRecognizer(config, inputs=768, groups=150)(features, groups)
    """

    def __init__(self, config: DagConfig, inputs: int, groups: int) -> None:
        super().__init__()
        self.count = config.candidates if config.recognizer == "shared" else groups
        self.candidates = nn.Linear(inputs, self.count * config.candidate_size)
        self.sharing = ZeroEmbedding(groups, self.count) if config.recognizer == "shared" else None
        self.dropout = nn.Dropout(config.dropout)
        self.slot_output = ZeroLinear(config.candidate_size, len(config.id2label))

    def sharing_weights(self) -> Tensor:
        """R, (groups, candidates). Each row sums to one."""
        weight = self.slot_output.weight
        if self.sharing is None:
            return torch.eye(self.count, device=weight.device, dtype=weight.dtype)
        return (SHARING_GAIN * self.sharing.weight).softmax(-1)

    def _candidates(self, features: Tensor) -> Tensor:
        return self.dropout(self.candidates(features).tanh()).unflatten(1, (self.count, -1))  # eq. 10

    def forward(self, features: Tensor, groups: Tensor) -> Tensor:
        """(rows, inputs) and a group for each row to (rows, slots) scores, of which that group's are meant."""
        hidden = self.sharing_weights().index_select(0, groups)[:, None] @ self._candidates(features)  # eq. 11
        return self.slot_output(hidden[:, 0])

    def every_group(self, features: Tensor, table: SlotTable) -> Tensor:
        """(questions, inputs) to (questions, slots): each slot's score from its own group's recognizer."""
        candidates = self._candidates(features).transpose(0, 1)  # (candidates, questions, size)
        if self.count <= FEW_CANDIDATES:  # each row of R sums to one, so mixing the scores is eq. 11 too
            return (self.slot_output(candidates) * self.sharing_weights().T[:, None, table.group_of]).sum(0)
        hidden = self.sharing_weights()[table.tile_groups] @ candidates.flatten(1)  # eq. 11, for each tile
        weights = self.slot_output.weight.index_select(0, table.tile_slots).unflatten(0, (-1, TILE))
        scores = torch.bmm(weights, hidden.unflatten(1, candidates.shape[1:]).mT).flatten(
            0, 1
        )  # (tiles * TILE, questions)
        return (scores.index_select(0, table.tile_places).T + self.slot_output.bias).contiguous()


class FlatRecognizer(nn.Module):
    """The paper's S-L and M-L (eq. 1, 2): one perceptron over all concepts, told the group by a small embedding.

    Example:
        scores = FlatRecognizer(config, inputs=768, groups=150)(features, groups)
    """

    def __init__(self, config: DagConfig, inputs: int, groups: int) -> None:
        super().__init__()
        self.group_embedding = nn.Embedding(groups, 10)
        width = 2 * config.hidden_size
        self.hidden = nn.Sequential(nn.Linear(inputs + 10, width), nn.Tanh(), nn.Dropout(config.dropout))
        self.slot_output = ZeroLinear(width, len(config.id2label))

    def forward(self, features: Tensor, groups: Tensor) -> Tensor:
        return self.slot_output(self.hidden(torch.cat([features, self.group_embedding(groups)], -1)))

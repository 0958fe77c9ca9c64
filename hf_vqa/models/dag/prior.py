"""The pretrained decoder as the concepts' prior."""

import numpy as np
import torch
from torch import Tensor, nn

from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.slots import SlotTable
from hf_vqa.models.layers.tables import IndexTables
from hf_vqa.models.layers.zero import ZeroEmbedding
from hf_vqa.vision.decoding import prefix_numbers

UNLIKELY = -12.0  # where the floor under every concept's logit starts, before it is learnt


class NameTree(IndexTables):
    """The concepts' names as a tree of tokens. In the order of their tokens, a node's names are neighbours."""

    numbers: Tensor  # (nodes,) from `prefix_numbers`, ascending
    firsts: Tensor  # (nodes,) its first name, in that order
    ends: Tensor  # (nodes,) one past its last
    depths: Tensor  # (nodes,)
    places: Tensor  # (slots,) each one's name, in that order
    lengths: Tensor  # (slots,) in tokens, with the closing one

    def __init__(self, names: list[list[int]]) -> None:
        order = sorted(range(len(names)), key=names.__getitem__)
        nodes: dict[int, list[int]] = {}
        for place, slot in enumerate(order):
            for depth, number in enumerate(prefix_numbers(names[slot]), 1):
                nodes.setdefault(number, [number, place, place, depth])[2] = place + 1
        numbers, firsts, ends, depths = np.array(sorted(nodes.values())).T.copy()
        lengths = np.array([len(name) for name in names])
        super().__init__(
            numbers=numbers, firsts=firsts, ends=ends, depths=depths, places=np.argsort(order), lengths=lengths
        )

    def forward(self, leaves: Tensor) -> tuple[Tensor, Tensor]:
        """For each (questions, slots) name, which of the (questions, leaves) it passes through, or -1; and how many
        of its tokens come after that leaf."""
        nodes = torch.searchsorted(self.numbers, leaves).clamp(max=len(self.numbers) - 1)
        marks = (self.numbers[nodes] == leaves) * torch.arange(1, leaves.shape[1] + 1, device=leaves.device)
        edges = marks.new_zeros(leaves.shape[0], len(self.places) + 1)  # leaves never overlap, so a running sum works
        edges = edges.scatter_add(1, self.firsts[nodes], marks).scatter_add(1, self.ends[nodes], -marks)
        leaf_of = edges.cumsum(1).gather(1, self.places.expand(leaves.shape[0], -1)) - 1
        return leaf_of, self.lengths - self.depths[nodes].gather(1, leaf_of.clamp(min=0))


class NamePrior(nn.Module):
    """A concept's logit is the decoder's log-likelihood of its whole name, so a new one needs no training.

    Four learnt numbers start at zero: a temperature, a floor that leaves every concept within a correction's reach,
    and the cost of the tokens that the decoder did not follow, for a closing token and for any other.

    Example:
        logits = NamePrior(config)(name_leaves, name_likelihoods, table)
    """

    def __init__(self, config: DagConfig) -> None:
        super().__init__()
        self.tree = NameTree(config.name_token_ids)
        self.numbers = ZeroEmbedding(4, 1)

    @property
    def sharpness(self) -> Tensor:
        return self.numbers.weight[0].float().exp()

    def forward(self, leaves: Tensor, likelihoods: Tensor, table: SlotTable) -> Tensor:
        """(questions, leaves) from `vision.decoding`, padded with -1, to (questions, slots) log-probabilities."""
        _, floor, closing_cost, token_cost = self.numbers.weight.float()
        leaf_of, unread = self.tree(leaves)
        logits = (self.sharpness * likelihoods.float()).gather(1, leaf_of.clamp(min=0))
        logits = logits - (unread > 0) * closing_cost.exp() - (unread - 1).clamp(min=0) * token_cost.exp()
        floor = floor + UNLIKELY
        logits = torch.where(leaf_of >= 0, torch.logaddexp(logits, floor), floor)
        return (logits - (table.senses >= 0).sum(1).log()).log_softmax(-1)  # a concept's senses share its likelihood

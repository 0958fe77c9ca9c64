"""What one round of teaching adds to the prior."""

import torch
from torch import Tensor, nn

from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.networks import DagNetworks
from hf_vqa.models.layers.gate import QuestionGate
from hf_vqa.models.layers.zero import ZeroEmbedding, ZeroLinear

PRIOR_RATE = 10  # as for the anchors' scalars


class Correction(DagNetworks):
    """DAG's networks with outputs that start at zero, behind a gate that leaves other questions as they were.

    Example:
        change = correction.slot_scores(correction(batch, table), table) + correction.prior_change(prior)
    """

    def __init__(self, config: DagConfig, groups: int) -> None:
        super().__init__(config, groups)
        self.group_output = ZeroLinear(self.grounding.fused_size, groups)
        self.yes_no[-1] = ZeroLinear(config.hidden_size, 2)
        self.slot_uses = nn.Buffer(torch.zeros(len(config.id2label)))  # how often each answer was taught
        self.prior_weights = ZeroEmbedding(2, 1)
        self.gate = QuestionGate(config.feature_size)
        self.overruling_gate = QuestionGate(
            config.feature_size
        )  # for kinds that had labels where premises were unseen
        self.calibration = nn.Buffer(torch.tensor([1.0, 0.0]))  # slope and intercept, for its own questions

    def prior_change(self, prior: Tensor) -> Tensor:
        """(questions, slots): it learns how much of the prior to ignore, and how far to prefer the taught answers.

        An answer's first use does not count, since a new row's answer may as well be one that was never taught.
        """
        distrust, preference = PRIOR_RATE * self.prior_weights.weight.float()
        return preference * self.slot_uses.float().clamp(min=1).log() - distrust.tanh() * prior

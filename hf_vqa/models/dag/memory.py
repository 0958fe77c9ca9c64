"""Recalling the taught rows that resemble a question."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.classifier.modeling import Batch
from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.grounding import QUARTERS, pooled_quarters
from hf_vqa.models.dag.slots import SlotTable

KEY_SIZES = (64, 96, 160, 64)  # one for each of `views_of`
WORD_BUCKETS = 1024
REMEMBERED_ANSWERS = 256
LEAST_KEPT = 0.01  # of an answer's probability: the memory rules nothing out


def views_of(batch: Batch) -> list[Tensor]:
    """What two rows can have in common, each (questions, size): their words' meaning, their very words (which serve
    for any language), the last states of the fusion encoder and the decoder, and the photo's four quarters."""
    states, ids = functional.normalize(batch.fusion_states.float(), dim=-1), batch.tokens.ids
    words = states.new_zeros(ids.shape[0], WORD_BUCKETS).scatter(1, ids % WORD_BUCKETS, 1.0)[:, 1:]  # less padding
    quarters = pooled_quarters(batch.regions, batch.regions.region_features.float())[:, 1:]
    photo = batch.layout.per_question(functional.normalize(quarters, dim=-1).flatten(1))
    return [states[:, -1], functional.normalize(words), states[:, -3:-1].flatten(1), photo]


class Memory(nn.Module):
    """A second opinion beside a correction's networks: kernel ridge regression on the errors of the prior.

    It is solved exactly, by `training.memorising`, so it gets more from few rows than gradient descent does.

    Example:
        logits = memory(batch, prior, corrected, gate_share, table)
    """

    def __init__(self, config: DagConfig, rows: int) -> None:
        super().__init__()
        features, slots = config.feature_size, len(config.id2label)
        sizes = features, WORD_BUCKETS - 1, 2 * features, (len(QUARTERS) - 1) * features
        self.projections = nn.ModuleList(map(nn.Linear, sizes, KEY_SIZES)).requires_grad_(False)
        self.keys = nn.Buffer(torch.zeros(rows, sum(KEY_SIZES)))
        self.key_squares = nn.Buffer(torch.zeros(rows))
        self.values = nn.Buffer(torch.zeros(rows, REMEMBERED_ANSWERS))
        self.slot_columns = nn.Buffer(torch.zeros(slots, dtype=torch.long))  # in `values`, from 1; or 0 for none
        self.slot_preferences = nn.Buffer(torch.zeros(slots))
        self.sharpness = nn.Buffer(torch.ones(1))
        self.share = nn.Buffer(torch.zeros(1))  # of the answer; the networks have the rest

    def keys_of(self, views: list[Tensor]) -> Tensor:
        pairs = zip(self.projections, views, strict=True)
        return torch.cat([project(view.to(self.keys.dtype)) for project, view in pairs], 1).float()

    def likeness(self, keys: Tensor) -> Tensor:
        """(questions, rows) from 0 to 1: the Gaussian kernel."""
        products = torch.addmm(self.key_squares.float(), keys, self.keys.float().T, beta=-1, alpha=2)
        return products.sub_(keys.square().sum(1, keepdim=True)).clamp_(-30, 0).exp_()  # underflow is slow

    def expected(self, prior: Tensor) -> Tensor:
        """(questions, slots) probabilities where no row is alike: the prior, drawn towards the taught answers."""
        return (self.sharpness * prior + self.slot_preferences).softmax(-1)

    def forward(self, batch: Batch, prior: Tensor, corrected: Tensor, gate: Tensor, table: SlotTable) -> Tensor:
        """Mixes its own probabilities into the `corrected` ones. Those, the prior and the result are (questions,
        slots) log-probabilities, and the gate is (questions, 1)."""
        with torch.autocast(prior.device.type, enabled=False):  # large terms cancel, which takes full precision
            errors = self.likeness(self.keys_of(views_of(batch))) @ self.values.float()
        recalled = self.expected(prior) + functional.pad(errors, (1, 0)).index_select(1, self.slot_columns)
        # The networks alone choose between a concept's senses.
        ratios = table.concept_totals(recalled) / table.concept_totals(corrected.exp()).clamp(min=1e-30)
        return (corrected + (1 + gate * self.share * (ratios - 1)).clamp(min=LEAST_KEPT).log()).log_softmax(-1)

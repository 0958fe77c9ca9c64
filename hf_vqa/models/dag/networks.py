"""DAG's three networks, joined. Equation numbers are the paper's."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.classifier.modeling import Batch
from hf_vqa.models.dag.anchoring import ConceptAnchors
from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.grounding import GROUNDINGS, Grounded
from hf_vqa.models.dag.recognizers import DynamicConceptRecognizer, FlatRecognizer
from hf_vqa.models.dag.slots import SlotTable
from hf_vqa.models.layers.photos import IMPOSSIBLE


class Predicted(NamedTuple):
    """The work that comes before any group's recognizer."""

    grounded: Grounded
    group_scores: Tensor  # (questions, groups), before eq. 8's sigmoid or softmax
    name_fits: Tensor | None  # (questions, slots), from the anchors


class DagNetworks(nn.Module):
    """Grounding, group prediction and the concept recognizers, as in figure 3 of the DAG paper (Gao et al. 2020).

    Example:
        networks = DagNetworks(config, groups=150)
        scores = networks.slot_scores(networks(batch, table), table)
    """

    def __init__(self, config: DagConfig, groups: int) -> None:
        super().__init__()
        self.config = config
        self.grounding = GROUNDINGS[config.grounding](config)
        hidden, fused_size = config.hidden_size, self.grounding.fused_size
        self.group_output = nn.Linear(fused_size, groups)
        inputs = fused_size if config.recognizer_sees_question else config.feature_size
        self.recognizer = (FlatRecognizer if config.is_flat else DynamicConceptRecognizer)(config, inputs, groups)
        self.yes_no = nn.Sequential(nn.Linear(fused_size, hidden), nn.Tanh(), nn.Linear(hidden, 2))
        self.dropout = nn.Dropout(config.dropout)
        if config.is_anchored:
            self.anchoring = ConceptAnchors(config, fused_size, groups)

    def forward(self, batch: Batch, table: SlotTable) -> Predicted:
        grounded = self.grounding(batch)
        scores, name_fits = self.group_output(grounded.fused).float(), None
        if grounded.query is not None:
            name_fits = self.anchoring(grounded.query, self.dropout(grounded.fused))
            in_sight = self.anchoring.group_scores(table.logsumexp(name_fits + self.recognizer.slot_output.bias))
            scores = scores + in_sight * table.is_visual
        return Predicted(grounded, scores, name_fits)

    def slot_scores(self, predicted: Predicted, table: SlotTable) -> Tensor:
        """(questions, slots): every group's recognizer at once, before eq. 12's softmax within each."""
        assert isinstance(self.recognizer, DynamicConceptRecognizer)
        scores = self.recognizer.every_group(self._features(predicted), table).float()
        if predicted.name_fits is not None:
            scores = torch.addcmul(scores, self.anchoring.concept_scales(table.group_of), predicted.name_fits)
        return table.with_yes_no(scores, self.yes_no(predicted.grounded.fused).float())

    def recognise(self, predicted: Predicted, table: SlotTable, questions: Tensor, groups: Tensor) -> Tensor:
        """(pairs, slots) log p(concept | group), for pairs of a question and a group that is not yes/no."""
        scores = self.recognizer(self._features(predicted).index_select(0, questions), groups).float()
        if predicted.name_fits is not None:
            fits = predicted.name_fits.index_select(0, questions)
            scores = torch.addcmul(scores, self.anchoring.concept_scales(groups)[:, None], fits)
        if self.config.recognizer == "multi-label":  # the offset starts each concept at its fair share
            return functional.logsigmoid(scores - math.log(table.slots))
        if not self.config.is_flat:
            scores = scores.masked_fill(table.group_of != groups[:, None], IMPOSSIBLE)
        return scores.log_softmax(-1)  # eq. 12

    def recognise_yes_no(self, predicted: Predicted) -> Tensor:
        """(questions, 2) log-probabilities."""
        return self.yes_no(predicted.grounded.fused).float().log_softmax(-1)

    def _features(self, predicted: Predicted) -> Tensor:
        return predicted.grounded.fused if self.config.recognizer_sees_question else predicted.grounded.visual

"""Classifiers over a flat list of answers. They differ only in how they reach their last hidden layer."""

import math
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm
from transformers.utils import can_return_tuple

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.models.base import VqaOutput
from hf_vqa.models.baselines.configuration import BottomUpConfig, FlatConfig, MacConfig, QuestionOnlyConfig
from hf_vqa.models.classifier import ClassifierModel
from hf_vqa.models.classifier.modeling import Batch, label_targets
from hf_vqa.models.layers.mac import MacCells
from hf_vqa.models.layers.photos import Centring, PhotoGrid, PhotoLayout, SharedDropout, masked_softmax
from hf_vqa.models.layers.questions import INPUT_LENGTH, Question, QuestionEncoder
from hf_vqa.models.layers.recurrence import PrefixTree
from hf_vqa.vision.regions import Regions


def normalised_linear(inputs: int, outputs: int) -> nn.Linear:
    """Weight normalisation with one gain for the whole matrix, as Bottom-Up has it."""
    return weight_norm(nn.Linear(inputs, outputs), dim=None)  # type: ignore[arg-type]


class FlatModel(ClassifierModel):
    config: FlatConfig
    # A flat output layer learns rare answers slowly.
    training_defaults: ClassVar[dict[str, Any]] = ClassifierModel.training_defaults | {"min_steps": 1500}

    def __init__(self, config: FlatConfig, bidirectional: bool = False) -> None:
        super().__init__(config)
        self.centring = Centring(config.feature_size)
        self.region_dropout = SharedDropout(config.feature_dropout)
        self.question_encoder = QuestionEncoder(config, bidirectional)

    @property
    def slot_bias(self) -> Tensor:
        return self.slot_output.bias

    def read(
        self, features: Tensor, mask: Tensor, layout: PhotoLayout, question: Question
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the (questions, width) input of the output layer, and the (questions, regions) attention."""
        raise NotImplementedError

    @can_return_tuple
    def forward(
        self,
        region_features: Tensor,
        region_boxes: Tensor,
        region_mask: Tensor,
        photo_index: Tensor,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        new_word_anchors: Tensor | None = None,
        labels: Tensor | None = None,
        answer_weights: Tensor | None = None,
        target_boxes: Tensor | None = None,
        photo_grid: PhotoGrid | None = None,
        prefix_tree: PrefixTree | None = None,
    ) -> VqaOutput:
        """The arguments are those of `DagModel.forward`. Boxes are not used."""
        regions = Regions(region_features, region_boxes, region_mask)
        batch = Batch.of(regions, photo_index, input_ids, attention_mask, new_word_anchors, photo_grid, prefix_tree)
        features = self.centring(region_features, INPUT_LENGTH) if self.needs_photos else region_features
        question, mask = self.question_encoder(batch.tokens), batch.layout.per_question(region_mask)
        hidden, attention = self.read(self.region_dropout(features), mask, batch.layout, question)
        scores = self.slot_output(hidden).float()
        if self.config.sigmoid_loss:
            scores = scores - math.log(len(self.slots))  # starts each answer at its fair share
        logits = functional.logsigmoid(scores) if self.config.sigmoid_loss else scores.log_softmax(-1)
        if labels is None:
            return VqaOutput(logits=logits, attention=attention)
        ids, weights = label_targets(labels, answer_weights)
        if self.config.sigmoid_loss:
            targets = torch.zeros_like(scores).scatter_add_(1, ids, weights)
            loss = functional.binary_cross_entropy_with_logits(scores, targets, reduction="sum")
        else:
            loss = -(logits.gather(1, ids) * functional.normalize(weights, p=1)).sum()
        return VqaOutput(loss=loss / scores.shape[0], logits=logits, attention=attention)


class QuestionOnlyModel(FlatModel):
    """How far the answers' priors go without looking."""

    config: QuestionOnlyConfig
    needs_photos: ClassVar[bool] = False

    def __init__(self, config: QuestionOnlyConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.hidden = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Dropout(config.dropout))
        self.slot_output = nn.Linear(2 * width, len(self.slots))
        self.post_init()

    def read(self, features: Tensor, mask: Tensor, layout: PhotoLayout, question: Question) -> tuple[Tensor, None]:
        return self.hidden(question.summary), None


class BottomUpModel(FlatModel):
    """Bottom-Up and Top-Down attention (Anderson et al. 2018; Teney et al. 2018)."""

    config: BottomUpConfig

    def __init__(self, config: BottomUpConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.attend_regions, self.fuse_regions = (normalised_linear(config.feature_size, width) for _ in range(2))
        self.attend_question, self.fuse_question = (normalised_linear(width, width) for _ in range(2))
        self.attention_score = normalised_linear(width, 1)
        self.attention_dropout = nn.Dropout(config.dropout * 2 / 3)
        self.hidden = nn.Sequential(normalised_linear(width, 2 * width), nn.ReLU(), nn.Dropout(config.dropout * 5 / 3))
        self.slot_output = normalised_linear(2 * width, len(self.slots))
        self.post_init()

    def read(self, features: Tensor, mask: Tensor, layout: PhotoLayout, question: Question) -> tuple[Tensor, Tensor]:
        regions = layout.per_question(self.attend_regions(features).relu())  # (questions, regions, hidden)
        products = regions * self.attention_dropout(self.attend_question(question.summary).relu())[:, None]
        attention = masked_softmax(self.attention_score(products)[..., 0], mask)
        joint = (
            self.fuse_regions(layout.matmul(attention, features)).relu() * self.fuse_question(question.summary).relu()
        )
        return self.hidden(joint), attention

    @torch.no_grad()
    def with_label_space(self, space: LabelSpace, **changes: Any) -> Self:
        model = super().with_label_space(space, **changes)
        new, old = model.slot_output.parametrizations.weight, self.slot_output.parametrizations.weight
        new.original0.mul_(new.original1.norm() / old.original1.norm())  # so that the old answers keep their logits
        return model


class MacModel(FlatModel):
    config: MacConfig

    def __init__(self, config: MacConfig) -> None:
        super().__init__(config, bidirectional=True)
        width = config.hidden_size
        self.cells = MacCells(config.feature_size, width, config.mac_steps, config.dropout)
        self.output_question = nn.Linear(width, width)
        dropout = nn.Dropout(config.dropout)
        self.hidden = nn.Sequential(dropout, nn.Linear(3 * width, width), nn.ELU(), dropout)
        self.slot_output = nn.Linear(width, len(self.slots))
        self.post_init()

    def read(self, features: Tensor, mask: Tensor, layout: PhotoLayout, question: Question) -> tuple[Tensor, Tensor]:
        scores, memory = self.cells(features, mask, layout, question)
        asked = self.output_question(question.summary)
        return self.hidden(torch.cat([memory, asked, memory * asked], -1)), masked_softmax(scores, mask)

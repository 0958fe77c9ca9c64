"""Classifiers over a flat list of answers. They differ only in how they reach their last hidden layer."""

import math
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.models.base import VqaOutput
from hf_vqa.models.baselines.configuration import BottomUpConfig, FlatConfig, MacConfig, QuestionOnlyConfig
from hf_vqa.models.classifier import ClassifierModel
from hf_vqa.models.classifier.modeling import sparse_labels
from hf_vqa.models.layers.mac import MacCells
from hf_vqa.models.layers.photos import PhotoLayout, masked_softmax
from hf_vqa.models.layers.questions import INPUT_LENGTH, Question
from hf_vqa.models.layers.transfer import Array, on_device


class NormalisedLinear(nn.Linear):
    """Weight normalisation with one gain for the whole matrix, as Bottom-Up has it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.gain = nn.Parameter(torch.tensor(math.sqrt(outputs / 3)))  # the norm that the weights start with

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weight * (self.gain / self.weight.norm()), self.bias)


class FlatModel(ClassifierModel):
    config: FlatConfig
    # A flat output layer learns rare answers slowly.
    training_defaults: ClassVar[dict[str, Any]] = ClassifierModel.training_defaults | {"min_steps": 1500}

    @property
    def slot_bias(self) -> Tensor:
        return self.slot_output.bias

    def read(
        self, features: Tensor, mask: Tensor, layout: PhotoLayout, question: Question
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the (questions, width) input of the output layer, and the (questions, regions) attention."""
        raise NotImplementedError

    def forward(
        self,
        region_features: Tensor,
        region_boxes: Tensor,
        region_mask: Tensor,
        photo_index: Array,
        input_ids: Array,
        new_word_anchors: Tensor | None = None,
        labels: Array | None = None,
        label_weights: Array | None = None,
        target_boxes: Array | None = None,
    ) -> VqaOutput:
        """The arguments are those of `DagModel.forward`. Boxes are not used."""
        layout = PhotoLayout(photo_index, len(region_features), self.device)
        features = self.centring(region_features, INPUT_LENGTH) if self.needs_photos else region_features
        question = self.question_encoder(input_ids, new_word_anchors)
        hidden, attention = self.read(
            self.region_dropout(features), layout.per_question(region_mask), layout, question
        )
        scores = self.slot_output(hidden).float()
        if self.config.sigmoid_loss:
            scores = scores - math.log(len(self.slots))  # starts each answer at its fair share
        logits = functional.logsigmoid(scores) if self.config.sigmoid_loss else scores.log_softmax(-1)
        if labels is None:
            return VqaOutput(logits=logits, attention=attention)
        labels, label_weights = sparse_labels(labels, label_weights)
        ids = on_device(labels, self.device).view(len(scores), -1)
        weights = (ids >= 0) * (1.0 if label_weights is None else on_device(label_weights, self.device).view_as(ids))
        if self.config.sigmoid_loss:
            targets = torch.zeros_like(scores).scatter_add_(1, ids.clamp(min=0), weights)
            loss = functional.binary_cross_entropy_with_logits(scores, targets, reduction="sum")
        else:
            loss = -(logits.gather(1, ids.clamp(min=0)) * functional.normalize(weights, p=1)).sum()
        return VqaOutput(loss=loss / len(scores), logits=logits, attention=attention)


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
        self.attend_regions, self.fuse_regions = (NormalisedLinear(config.feature_size, width) for _ in range(2))
        self.attend_question, self.fuse_question = (NormalisedLinear(width, width) for _ in range(2))
        self.attention_score = NormalisedLinear(width, 1)
        self.attention_dropout = nn.Dropout(config.dropout * 2 / 3)
        self.hidden = nn.Sequential(NormalisedLinear(width, 2 * width), nn.ReLU(), nn.Dropout(config.dropout * 5 / 3))
        self.slot_output = NormalisedLinear(2 * width, len(self.slots))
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
    def with_label_space(self, space: LabelSpace, vocab_size: int | None = None) -> Self:
        model = super().with_label_space(space, vocab_size)
        growth = model.slot_output.weight.norm() / self.slot_output.weight.norm()
        model.slot_output.gain.mul_(growth)  # so that the old answers keep their logits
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

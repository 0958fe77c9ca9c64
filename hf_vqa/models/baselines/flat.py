"""Classifiers over a flat list of answers. They differ only in how they reach their last hidden layer."""

import math
from typing import Any, ClassVar

import torch
from huggingface_hub.dataclasses import strict
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import can_return_tuple

from hf_vqa.models.base import VqaOutput
from hf_vqa.models.classifier import ClassifierConfig, ClassifierModel
from hf_vqa.models.classifier.modeling import Batch, label_targets
from hf_vqa.models.layers.photos import Centring, PhotoGrid, PhotoLayout, SharedDropout
from hf_vqa.models.layers.questions import INPUT_LENGTH, Question, QuestionEncoder, QuestionTokens
from hf_vqa.models.layers.recurrence import PrefixTree
from hf_vqa.vision.regions import Regions


@strict
class FlatConfig(ClassifierConfig):
    """The settings that every baseline has.

    Example:
        config = FlatConfig(hidden_size=64, sigmoid_loss=True)

    Args:
        sigmoid_loss: Binary cross-entropy for each answer, as in Teney et al. 2018, in place of one softmax.
    """

    sigmoid_loss: bool = False


class LstmQuestionEncoder(QuestionEncoder):
    """The one-way LSTM of SAN and MFH, in place of the GRU.

    Example:
        question = LstmQuestionEncoder(config)(QuestionTokens(input_ids))
    """

    def __init__(self, config: FlatConfig) -> None:
        super().__init__(config)
        if self.pretrained is None:
            self.recurrence = nn.LSTM(config.word_size, config.hidden_size, batch_first=True)

    def forward(self, tokens: QuestionTokens) -> Question:
        return super().forward(tokens._replace(tree=None))  # only a GRU can read the tree


class FlatModel(ClassifierModel):
    """All of a classifier but its middle. A subclass adds `read`, and `slot_output`, the layer that scores answers.

    Example:
        class Blind(FlatModel):
            def __init__(self, config):
                super().__init__(config)
                self.slot_output = nn.Linear(config.hidden_size, len(self.slots))
                self.post_init()

            def read(self, regions, layout, question):
                return question.summary, None
    """

    config: FlatConfig
    # A flat output layer learns rare answers slowly.
    training_defaults: ClassVar[dict[str, Any]] = ClassifierModel.training_defaults | {"min_steps": 1500}

    def __init__(self, config: FlatConfig, question_encoder: QuestionEncoder | None = None) -> None:
        super().__init__(config)
        self.centring = Centring(config.feature_size)
        self.region_dropout = SharedDropout(config.feature_dropout)
        self.question_encoder = question_encoder or QuestionEncoder(config)

    @property
    def slot_bias(self) -> Tensor:
        return self.slot_output.bias

    def read(self, regions: Regions, layout: PhotoLayout, question: Question) -> tuple[Tensor, Tensor | None]:
        """Returns the (questions, width) input of the output layer, and the (questions, regions) attention.

        `regions` has a row for each photo, with centred features, and `layout` ties each question to its photo.
        """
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
        question = self.question_encoder(batch.tokens)
        regions = regions._replace(region_features=self.region_dropout(features))
        hidden, attention = self.read(regions, batch.layout, question)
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

"""Bottom-Up and Top-Down attention."""

from typing import Any, ClassVar, Self

import torch
from huggingface_hub.dataclasses import strict
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.models.baselines.flat import FlatConfig, FlatModel
from hf_vqa.models.layers.photos import PhotoLayout, masked_softmax
from hf_vqa.models.layers.questions import Question
from hf_vqa.vision.regions import Regions


@strict
class BottomUpConfig(FlatConfig):
    """The settings of Bottom-Up and Top-Down attention (Anderson et al. 2018; Teney et al. 2018).

    Example:
        as_published = BottomUpConfig(hidden_size=1024, feature_dropout=0, sigmoid_loss=True)
    """

    model_type = "bottom-up"
    class_names: ClassVar[tuple[str, str]] = ("BottomUpModel", "ClassifierProcessor")

    hidden_size: int = 512
    feature_dropout: float | int = 0.7  # the published model has none, and overfits small datasets

    def validate_dropout(self) -> None:
        if self.dropout >= 0.6:
            raise ValueError("dropout must be below 0.6, as the classifier drops 5/3 of it")


def normalised_linear(inputs: int, outputs: int) -> nn.Linear:
    """Weight normalisation with one gain for the whole matrix, as Bottom-Up has it."""
    return weight_norm(nn.Linear(inputs, outputs), dim=None)  # type: ignore[arg-type]


class BottomUpModel(FlatModel):
    """Attends to the regions once, and multiplies the result by the question.

    Anderson et al. 2018, "Bottom-Up and Top-Down Attention for Image Captioning and Visual Question Answering".

    Example:
        train("my-data", "runs/bottom-up", {"model": "bottom-up"})
    """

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

    def read(self, regions: Regions, layout: PhotoLayout, question: Question) -> tuple[Tensor, Tensor]:
        features, mask = regions.region_features, layout.per_question(regions.region_mask)
        keys = layout.per_question(self.attend_regions(features).relu())  # (questions, regions, hidden)
        products = keys * self.attention_dropout(self.attend_question(question.summary).relu())[:, None]
        attention = masked_softmax(self.attention_score(products)[..., 0], mask)
        joint = (
            self.fuse_regions(layout.matmul(attention, features)).relu() * self.fuse_question(question.summary).relu()
        )
        return self.hidden(joint), attention

    @torch.no_grad()
    def with_label_space(self, space: LabelSpace, **changes: Any) -> Self:
        model = super().with_label_space(space, **changes)
        layers: list[Any] = [model.slot_output, self.slot_output]
        new, old = (layer.parametrizations.weight for layer in layers)
        new.original0.mul_(new.original1.norm() / old.original1.norm())  # so that the old answers keep their logits
        return model

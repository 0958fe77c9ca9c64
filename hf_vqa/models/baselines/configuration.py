from typing import ClassVar

from huggingface_hub.dataclasses import strict

from hf_vqa.models.classifier import ClassifierConfig


@strict
class FlatConfig(ClassifierConfig):
    """
    Args:
        sigmoid_loss: Binary cross-entropy for each answer, as published, in place of one softmax.
    """

    sigmoid_loss: bool = False


@strict
class QuestionOnlyConfig(FlatConfig):
    model_type = "question-only"
    class_names: ClassVar[tuple[str, str]] = ("QuestionOnlyModel", "ClassifierProcessor")


@strict
class BottomUpConfig(FlatConfig):
    model_type = "bottom-up"
    class_names: ClassVar[tuple[str, str]] = ("BottomUpModel", "ClassifierProcessor")

    hidden_size: int = 512
    feature_dropout: float | int = 0.7  # the published model has none, and overfits small datasets

    def validate_dropout(self) -> None:
        if self.dropout >= 0.6:
            raise ValueError("dropout must be below 0.6, as the classifier drops 5/3 of it")


@strict
class MacConfig(FlatConfig):
    """
    Args:
        mac_steps: Number of reasoning steps.
    """

    model_type = "mac"
    class_names: ClassVar[tuple[str, str]] = ("MacModel", "ClassifierProcessor")

    mac_steps: int = 4
    dropout: float | int = 0.15

    def validate_cells(self) -> None:
        if self.mac_steps < 1 or self.hidden_size % 2:
            raise ValueError("mac_steps must be at least 1, and hidden_size even")

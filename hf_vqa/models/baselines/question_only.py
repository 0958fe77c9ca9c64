"""The blind baseline."""

from typing import ClassVar

from huggingface_hub.dataclasses import strict
from torch import Tensor, nn

from hf_vqa.models.baselines.flat import FlatConfig, FlatModel
from hf_vqa.models.layers.photos import PhotoLayout
from hf_vqa.models.layers.questions import Question
from hf_vqa.vision.regions import Regions


@strict
class QuestionOnlyConfig(FlatConfig):
    """The settings of the question-only baseline (Antol et al. 2015), which adds none to the shared ones.

    Example:
        config = QuestionOnlyConfig(hidden_size=64)
    """

    model_type = "question-only"
    class_names: ClassVar[tuple[str, str]] = ("QuestionOnlyModel", "ClassifierProcessor")


class QuestionOnlyModel(FlatModel):
    """Shows how far the answers' priors go without looking, like "LSTM Q" in Antol et al. 2015, "VQA".

    Example:
        train("my-data", "runs/blind", {"model": "question-only"})
    """

    config: QuestionOnlyConfig
    needs_photos: ClassVar[bool] = False

    def __init__(self, config: QuestionOnlyConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.hidden = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Dropout(config.dropout))
        self.slot_output = nn.Linear(2 * width, len(self.slots))
        self.post_init()

    def read(self, regions: Regions, layout: PhotoLayout, question: Question) -> tuple[Tensor, None]:
        return self.hidden(question.summary), None

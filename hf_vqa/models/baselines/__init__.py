"""The question-only, Bottom-Up and MAC baselines, on the same layers as DAG."""

from hf_vqa.models.baselines.configuration import BottomUpConfig, MacConfig, QuestionOnlyConfig
from hf_vqa.models.baselines.modeling import BottomUpModel, MacModel, QuestionOnlyModel
from hf_vqa.models.classifier import ClassifierProcessor

__all__ = [
    "BottomUpConfig",
    "BottomUpModel",
    "ClassifierProcessor",
    "MacConfig",
    "MacModel",
    "QuestionOnlyConfig",
    "QuestionOnlyModel",
]

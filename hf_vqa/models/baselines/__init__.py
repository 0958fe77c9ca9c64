"""The papers' baselines, a file each, on the same layers as DAG. A model of your own can start from `FlatModel`."""

from hf_vqa.models.baselines.bottom_up import BottomUpConfig, BottomUpModel
from hf_vqa.models.baselines.film import FilmConfig, FilmModel
from hf_vqa.models.baselines.flat import FlatConfig, FlatModel
from hf_vqa.models.baselines.mac import MacConfig, MacModel
from hf_vqa.models.baselines.mfh import MfhConfig, MfhModel
from hf_vqa.models.baselines.question_only import QuestionOnlyConfig, QuestionOnlyModel
from hf_vqa.models.baselines.san import SanConfig, SanModel
from hf_vqa.models.classifier import ClassifierProcessor

__all__ = [
    "BottomUpConfig",
    "BottomUpModel",
    "ClassifierProcessor",
    "FilmConfig",
    "FilmModel",
    "FlatConfig",
    "FlatModel",
    "MacConfig",
    "MacModel",
    "MfhConfig",
    "MfhModel",
    "QuestionOnlyConfig",
    "QuestionOnlyModel",
    "SanConfig",
    "SanModel",
]

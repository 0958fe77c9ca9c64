"""The models. Importing this registers them with the Auto classes of transformers."""

from transformers import AutoConfig

from hf_vqa.models.base import VqaModel
from hf_vqa.models.baselines import BottomUpModel, FilmModel, MacModel, MfhModel, QuestionOnlyModel, SanModel
from hf_vqa.models.classifier import ClassifierProcessor
from hf_vqa.models.dag import DagConfig, DagModel
from hf_vqa.models.kmnet import KmNetConfig, KmNetModel, KmNetProcessor
from hf_vqa.models.own import OWN, OwnModelConfig, processor_of, register

__all__ = [
    "MODELS",
    "BottomUpModel",
    "ClassifierProcessor",
    "DagConfig",
    "DagModel",
    "FilmModel",
    "KmNetConfig",
    "KmNetModel",
    "KmNetProcessor",
    "MacModel",
    "MfhModel",
    "QuestionOnlyModel",
    "SanModel",
]

MODELS: dict[str, type[VqaModel]] = {
    model.config_class.model_type: model
    for model in (DagModel, KmNetModel, BottomUpModel, MacModel, SanModel, MfhModel, FilmModel, QuestionOnlyModel)
}

AutoConfig.register(OWN, OwnModelConfig)
for _name, _model in MODELS.items():
    AutoConfig.register(_name, _model.config_class)
    register(_model, processor_of(_model))

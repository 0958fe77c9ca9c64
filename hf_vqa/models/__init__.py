"""The models. Importing this registers them with the Auto classes of transformers."""

from transformers import AutoConfig, AutoModel, AutoModelForVisualQuestionAnswering, AutoProcessor

from hf_vqa.models.base import VqaModel
from hf_vqa.models.baselines import BottomUpModel, FilmModel, MacModel, MfhModel, QuestionOnlyModel, SanModel
from hf_vqa.models.classifier import ClassifierProcessor
from hf_vqa.models.dag import DagConfig, DagModel
from hf_vqa.models.kmnet import KmNetConfig, KmNetModel, KmNetProcessor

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

_PROCESSORS = {
    DagModel: ClassifierProcessor,
    KmNetModel: KmNetProcessor,
    BottomUpModel: ClassifierProcessor,
    MacModel: ClassifierProcessor,
    SanModel: ClassifierProcessor,
    MfhModel: ClassifierProcessor,
    FilmModel: ClassifierProcessor,
    QuestionOnlyModel: ClassifierProcessor,
}
MODELS: dict[str, type[VqaModel]] = {model.config_class.model_type: model for model in _PROCESSORS}

for _model, _processor in _PROCESSORS.items():
    AutoConfig.register(_model.config_class.model_type, _model.config_class)
    AutoModel.register(_model.config_class, _model)
    AutoModelForVisualQuestionAnswering.register(_model.config_class, _model)
    AutoProcessor.register(_model.config_class, _processor)

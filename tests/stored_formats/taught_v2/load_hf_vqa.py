"""Lets transformers load this model with trust_remote_code=True. Its code is in hf_vqa."""

try:
    from hf_vqa.models.dag import DagConfig, DagModel, ClassifierProcessor
    from hf_vqa.pipelines import VqaPipeline
except ImportError as error:
    raise ImportError("This model needs the hf_vqa package, installed from its source repository.") from error

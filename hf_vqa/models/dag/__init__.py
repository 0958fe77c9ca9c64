"""The Dynamic Answer Generator: ground the question, pick a group of concepts, recognise one of them."""

from hf_vqa.models.classifier import ClassifierProcessor
from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.dag.modeling import DagModel

__all__ = ["ClassifierProcessor", "DagConfig", "DagModel"]

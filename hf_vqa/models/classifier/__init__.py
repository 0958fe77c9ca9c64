"""What DAG and the baselines share: each picks its answer from a label space.

The label space is laid out as *slots*, one for each concept of each group, group after group.
"""

from hf_vqa.models.classifier.configuration import ClassifierConfig
from hf_vqa.models.classifier.modeling import ClassifierModel
from hf_vqa.models.classifier.processing import ClassifierProcessor

__all__ = ["ClassifierConfig", "ClassifierModel", "ClassifierProcessor"]

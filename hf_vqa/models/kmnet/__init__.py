"""The Knowledge-routed Modular Network: parse a question into queries, and run them on the photo and the facts."""

from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.modeling import KmNetModel
from hf_vqa.models.kmnet.processing import KmNetProcessor

__all__ = ["KmNetConfig", "KmNetModel", "KmNetProcessor"]

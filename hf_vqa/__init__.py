"""Small, fast, explainable visual question answering. Importing this loads neither torch nor transformers."""

from hf_vqa.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError"]

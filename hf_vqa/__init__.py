"""Small, fast, explainable visual question answering. Importing this loads neither torch nor transformers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_vqa.errors import InputError

if TYPE_CHECKING:
    from hf_vqa.pipelines import VqaPipeline

__version__ = "0.1.0"
__all__ = ["InputError", "pipeline"]


def pipeline(model: str | Path | None = None, **options: Any) -> "VqaPipeline":
    """Loads a starter, a model folder or a Hub id. With none, the surer of the two starters answers each question.

    `options` are `device`, `revision`, `token` and call defaults.
    """
    from hf_vqa.pipelines import load_pipeline

    return load_pipeline(model, **options)

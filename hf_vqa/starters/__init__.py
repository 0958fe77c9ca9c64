"""The trained models that ship inside the package."""

import json
from pathlib import Path

STARTER = "starter-dag"  # the one that answers, and is taught, by default
STARTERS = (STARTER, "starter-kmnet")


def starter_folder(name: str) -> Path:
    return Path(__file__).with_name(name)


def starter_features() -> dict[str, str]:
    """The fields of starter-dag's `FeatureSpec`, with which photos are encoded unless another backbone is named."""
    return json.loads((starter_folder(STARTER) / "config.json").read_text(encoding="utf-8"))["features"]

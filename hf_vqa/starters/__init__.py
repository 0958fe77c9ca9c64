"""The trained models that ship inside the package."""

from pathlib import Path

STARTERS = ("starter-dag", "starter-kmnet")


def starter_folder(name: str) -> Path:
    return Path(__file__).with_name(name)

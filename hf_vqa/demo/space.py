"""Publishing the app as a Space. The package is on no index, so its own files go beside `app.py`."""

from collections.abc import Sequence
from pathlib import Path

from hf_vqa.hub import checkpoint_files, upload
from hf_vqa.starters import STARTERS

PACKAGE = Path(__file__).resolve().parents[1]
MODEL_LIST = "models.txt"


def space_files(models: Sequence[str]) -> dict[str, Path | bytes]:
    """By path in the Space. A model's folder is copied into it; a Hub id is loaded when the Space starts."""
    in_wheel = PACKAGE / "demo" / "spaces"
    entry = in_wheel if in_wheel.is_dir() else PACKAGE.parent / "spaces"
    files: dict[str, Path | bytes] = {name: entry / name for name in ("README.md", "app.py", "requirements.txt")}
    unused = {"__pycache__", "spaces", "starter-kmnet"} - {*models}  # a KM-net may see through starter-dag
    for path in sorted(PACKAGE.rglob("*")):
        parts = path.relative_to(PACKAGE).parts
        if path.is_file() and not any(part in unused or part.startswith(".") for part in parts):
            files["/".join(["hf_vqa", *parts])] = path
    listed = []
    for number, model in enumerate(models, 1):
        if model not in STARTERS and (folder := Path(model).expanduser()).is_dir():
            model = f"models/{number}/{folder.resolve().name}"
            files |= {f"{model}/{name}": path for name, path in checkpoint_files(folder).items()}
        listed.append(f"{model}\n")
    return files | {MODEL_LIST: "".join(listed).encode()}


def publish_space(repo_id: str, models: Sequence[str] = STARTERS, private: bool = True) -> str:
    """Returns the Space's address."""
    return upload(space_files(models), repo_id, "space", private, replacing=("hf_vqa/*", "models/*"))

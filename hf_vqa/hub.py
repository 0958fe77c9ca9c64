"""Publishing on the Hugging Face Hub: within its limits, privately unless told otherwise, with nothing personal."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import validate_repo_id

from hf_vqa.errors import InputError
from hf_vqa.files.personal import find_personal
from hf_vqa.files.sources import read_json

logger = logging.getLogger(__name__)

Files = Mapping[str, Path | bytes]  # by path in the repository
CARD = "README.md"
FILES_PER_COMMIT = 100  # the Hub's advice
FILES_PER_FOLDER = 10_000  # its limit
# Only these leave a model's folder, so notes or photos that lie in it stay at home.
CHECKPOINT_FILES = (
    CARD,
    "config.json",
    "model*.safetensors*",
    "load_hf_vqa.py",
    "processor_config.json",
    "tokenizer*.json",
    "label_space.json",
    "facts.csv",
    "added_facts.csv",
    "training.json",
)
_PLAIN_CARD = b"""---
library_name: transformers
pipeline_tag: visual-question-answering
tags: [hf_vqa]
---

A visual question answering model. With the `hf_vqa` package, `hf_vqa.pipeline("")` loads it.
"""


def push_model(folder: str | Path, repo_id: str, private: bool = True, token: str | None = None) -> str:
    """Uploads a saved model with its processor and card, and returns the repository's address."""
    files = checkpoint_files(Path(folder))
    repo_id = check_destination(repo_id, "model", private, token)
    card = files[CARD].read_bytes() if CARD in files else _PLAIN_CARD
    example = f'hf_vqa.pipeline("{repo_id}")'.encode()
    card = re.sub(rb'hf_vqa\.pipeline\("(?!starter-).*?"\)(?:  # this folder.*)?', example, card)
    return upload({**files, CARD: card}, repo_id, "model", private, token, replacing=CHECKPOINT_FILES)


def checkpoint_files(folder: Path) -> dict[str, Path]:
    """The files of a complete checkpoint that works on other machines."""
    for name in ("config.json", "processor_config.json", "tokenizer.json", "model*.safetensors"):
        if not any(folder.glob(name)):
            raise InputError(f"{folder}: is not a complete model, since it has no {name.replace('*', '')}")
    check_backbone((read_json(folder / "config.json", dict).get("features") or {}).get("backbone", ""))
    return {path.name: path for pattern in CHECKPOINT_FILES for path in folder.glob(pattern)}


def check_backbone(backbone: str) -> None:
    if Path(backbone).is_absolute():
        raise InputError(
            f"the backbone is the local folder {backbone}. The model would publish that path, and work nowhere else. "
            "Train it with a backbone from the Hub (--backbone USER/NAME)."
        )


def check_destination(repo_id: str, repo_type: str, private: bool, token: str | None = None) -> str:
    """Finds a bad name, login or visibility before long work starts, and creates nothing. Returns the full id."""
    try:
        validate_repo_id(repo_id)
    except ValueError:
        raise InputError(
            f"{repo_id}: is not a repository name. Write USER/NAME, in letters, digits and single - _ or . marks."
        ) from None
    if not (token or get_token()):
        raise InputError(f"{repo_id}: uploading needs a login. Run `hf auth login`, or set HF_TOKEN.")
    api = HfApi(token=token)
    with _reaching(repo_id, "the Hub did not accept the login"):
        account = api.whoami()
    if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise InputError(f"{repo_id}: the token may only read. Log in with one that may write: `hf auth login`.")
    owners = [account["name"], *(organisation["name"] for organisation in account.get("orgs", ()))]
    repo_id = repo_id if "/" in repo_id else f"{owners[0]}/{repo_id}"
    if repo_id.partition("/")[0].lower() not in map(str.lower, owners):
        raise InputError(f"{repo_id}: this login can publish only under {', '.join(owners)}")
    with _reaching(repo_id, "the Hub did not say whether it exists"):
        try:
            is_private = api.repo_info(repo_id, repo_type=repo_type).private
        except RepositoryNotFoundError:
            return repo_id
    if private and not is_private:
        raise InputError(
            f"{repo_id}: already exists and is public, so anyone could read the upload. "
            "Name another repository, or add --public (in Python, private=False)."
        )
    return repo_id


def upload(
    files: Files, repo_id: str, repo_type: str, private: bool, token: str | None = None, *, replacing: Sequence[str]
) -> str:
    """Returns the repository's address. Earlier files that match `replacing` go, lest they mix with the new ones."""
    _refuse_crowded_folders(files)
    _refuse_personal(files)
    repo_id = check_destination(repo_id, repo_type, private, token)
    api = HfApi(token=token)
    with _reaching(repo_id, "the upload failed, and your local files are unchanged"):
        address = _create(api, repo_id, repo_type, private)
        earlier = sorted({*api.list_repo_files(repo_id, repo_type=repo_type)} - files.keys())
        # The files at the top name the others, so they go last, and nothing is removed before they have gone.
        names = sorted(files, key=lambda name: "/" not in name)
        names += [name for name in earlier if any(fnmatchcase(name, pattern) for pattern in replacing)]
        for start in range(0, len(names), FILES_PER_COMMIT):
            operations = [
                CommitOperationAdd(name, files[name]) if name in files else CommitOperationDelete(name)
                for name in names[start : start + FILES_PER_COMMIT]
            ]
            api.create_commit(repo_id, operations, repo_type=repo_type, commit_message=f"Upload the {repo_type}")
        if not private and api.repo_info(repo_id, repo_type=repo_type).private:
            logger.warning("%s was already private, and stays so until you change that in its settings", repo_id)
    return str(address)


def _create(api: HfApi, repo_id: str, repo_type: str, private: bool) -> str:
    sdk = "gradio" if repo_type == "space" else None
    try:
        return api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True, space_sdk=sdk)
    except HfHubHTTPError as error:
        if sdk and error.response.status_code == HTTPStatus.PAYMENT_REQUIRED:
            raise InputError(
                f"{repo_id}: the Hub makes a Gradio Space only on a paid plan: PRO for a person, and Team or "
                "Enterprise for an organisation (error 402). Nothing was uploaded. "
                "`hf-vqa demo` runs the same app on this machine."
            ) from error
        raise


def _refuse_crowded_folders(files: Files) -> None:
    for folder, count in Counter(name.rpartition("/")[0] for name in files).items():
        if count > FILES_PER_FOLDER:
            raise InputError(f"{folder}: has {count:,} files, and the Hub allows {FILES_PER_FOLDER:,} in a folder")


def _refuse_personal(files: Files) -> None:
    """A path or a token may have landed in any text: a credit, a fact, a question or a photo's name."""
    for name, content in files.items():
        if finding := find_personal(name, content):
            raise InputError(f"{name}: {finding}, so nothing was uploaded. Take it out first.")


@contextmanager
def _reaching(repo_id: str, failure: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the Hub client's network, login and naming errors share no base class
        raise InputError(f"{repo_id}: {failure} ({' '.join(str(error).split())})") from error

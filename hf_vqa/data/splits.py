"""Which split a file, a folder or a sheet is named for."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from hf_vqa.files.sources import Source

logger = logging.getLogger(__name__)
File = TypeVar("File", bound=Source)

_SPLIT_OF_WORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "development"], "validation"),
    **dict.fromkeys(["test", "testing", "testdev", "eval", "evaluation", "holdout", "heldout"], "test"),
}
_FILLER = re.compile(r"(data|set|split|questions|images)+$")  # as in `testset` and `Training data`
_HINT = re.compile("|".join(_SPLIT_OF_WORD), re.IGNORECASE)


def _words(name: str) -> list[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[^\W\d_]+", re.sub(r"test[\W_]dev\b|(hold|held)[\W_]out", "test", name.replace("_", " ")))
    return [stem for word in words if (stem := _FILLER.sub("", word))]


def split_in_name(name: str) -> str | None:
    """`my_test`, `testset` and `val2014` each name a split. `contest` and `train_val` name none."""
    named = {_SPLIT_OF_WORD[word] for word in _words(name) if word in _SPLIT_OF_WORD}
    return named.pop() if len(named) == 1 else None


def split_called(name: str) -> str | None:
    """The split of a name that says nothing else: `Test set`, but not `Test tubes`."""
    return split_in_name(name) if len(_words(name)) == 1 else None


def hints_at_split(name: str) -> bool:
    return bool(_HINT.search(name))


def splits_of_files(files: Sequence[File], otherwise: str = "train") -> dict[File, str | None]:
    """The split that each file is named for, or failing that its nearest folder, or None.

    Folders that all the files share say nothing. Unless the names are plain, every file's split is logged, with
    `otherwise` as the words for where the caller puts a file that has none.
    """
    paths = [Path(os.path.normpath(Path(str(file)).absolute())) for file in files]
    shared = len(os.path.commonprefix([path.parent.parts for path in paths]))  # noqa: RUF071 (of parts)
    splits, is_doubtful = {}, False
    for file, path in zip(files, paths, strict=True):
        names = [Path(path.name.removesuffix(".gz")).stem, *reversed(path.parent.parts[shared:])]
        splits[file] = next(filter(None, map(split_in_name, names)), None)
        is_doubtful |= any(hints_at_split(name) and split_called(name) != (splits[file] or "") for name in names)
    if is_doubtful or 0 < sum(map(bool, splits.values())) < len(splits):
        went = (
            f"{file} is {split}" if split else f"{file} names no split ({otherwise})" for file, split in splits.items()
        )
        logger.info(f"Going by the names, {'; '.join(went)}.")
    return splits

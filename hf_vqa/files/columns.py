"""Which of a table's headings holds which column."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from hf_vqa.errors import InputError

# Either {column: heading}, the same as ["column=heading"], or the columns in order for a table with no header.
Columns = Mapping[str, str] | Sequence[str]

OTHER_NAMES = {  # in order of preference: beside a path, an id is only a number
    "image": (
        *("imagepath", "imagefile", "imagename", "filename", "photo", "picture", "imagefilename", "img", "imgpath"),
        *("imgfile", "imgname", "photopath", "photoname", "filepath", "images", "imageid", "imgid", "photoid"),
    ),
    "question": ("questions", "questiontext", "conversations", "messages", "query", "prompt", "text"),
    "question_id": ("qid",),
}


@lru_cache(maxsize=1024)
def plain_heading(heading: str) -> str:
    """`Question ID`, `questionId` and `question_id` are one heading."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


class WantedColumns:
    """The columns that a reader asks for, and what the user calls them.

    Example: `WantedColumns(["image"], [], ["image=scan"]).locate(["id", "Scan"])` is `{"image": 1}`.
    """

    def __init__(self, required: Sequence[str], optional: Sequence[str], named: Columns | None = None) -> None:
        self.names = [*required, *optional]
        self.header: list[str] | None = None  # stands in for the one that the table lacks
        self.renamed: dict[str, str] = {}  # an empty heading leaves the column unread
        if isinstance(named, Mapping):
            self.renamed = dict(named)
        elif named and all("=" in pair for pair in named):
            self.renamed = {column: heading for column, _, heading in (pair.partition("=") for pair in named)}
        elif named and not any("=" in name for name in named):
            self.header = list(named)
        elif named:
            raise InputError("--columns takes pairs (image=img_name) or names in order (image question), not both")
        if unknown := [column for column in self.renamed if column not in self.names]:
            raise InputError(f"--columns: {unknown[0]!r} is not one of {', '.join(self.names)}")
        self.required = list(dict.fromkeys([*required, *filter(self.renamed.get, self.renamed)]))
        if self.header and (missing := self.missing(self.header)):
            raise InputError(f"--columns: {missing[0]} is not among the names")

    def locate(self, headings: Iterable[str]) -> dict[str, int]:
        plain = [plain_heading(str(heading)) for heading in headings]
        taken = set(map(plain_heading, self.renamed.values()))
        positions = {}
        for column in self.names:
            if column in self.renamed:
                names = [plain_heading(self.renamed[column])]
            else:
                names = [name for name in (plain_heading(column), *OTHER_NAMES.get(column, ())) if name not in taken]
            if name := next((name for name in names if name in plain), None):
                positions[column] = plain.index(name)
        return positions

    def missing(self, headings: Iterable[str]) -> list[str]:
        """The headings that are needed and are not among these."""
        found = self.locate(headings)
        return [self.renamed.get(column, column) for column in self.required if column not in found]

"""Labelled questions as lines of text, such as `exists restricted: Is there a [M red] [T cup] on the [P table]?`.

Before the colon stand the kind, then any scope or side, and `all` if every target is needed. Square brackets give a
role by its first letter. Angle brackets enclose an alternative.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from hf_vqa.runtime.question_kinds import Alternative, Kind, Role, Scope, Side

HELD_OUT = [Path(__file__).with_name(name) for name in ("validation.txt", "test.txt")]
IGNORED = -100
ROLE_OF_LETTER = {role.name[0]: int(role) for role in Role}
_MARK = re.compile(r"(\[. |[\]<>])")


@dataclass
class Labelled:
    question: str
    kind: Kind
    scope: int
    side: int
    needs_all: int
    roles: list[tuple[int, int, int]]  # start, end, role
    alternatives: list[tuple[int, int]]

    @classmethod
    def read(cls, line: str) -> "Labelled":
        heading, _, marked = line.partition(": ")
        kind, *details = heading.upper().split()
        question, roles, alternatives = "", [], []
        for part in _MARK.split(" ".join(marked.split())):
            if part == "<":
                alternative_start = len(question)
            elif part == ">":
                alternatives.append((alternative_start, len(question)))
            elif part.startswith("["):
                role_start, role = len(question), ROLE_OF_LETTER[part[1]]
            elif part == "]":
                roles.append((role_start, len(question), role))
            else:
                question += part
        scope, side = (next((each for each in enum if each.name in details), IGNORED) for enum in (Scope, Side))
        needs_all = int("ALL" in details) if Kind[kind] is Kind.EXISTS else IGNORED
        return cls(question, Kind[kind], scope, side, needs_all, roles, alternatives)

    def word_labels(self, offsets: list[tuple[int, int]]) -> tuple[list[int], list[int]]:
        """The role and the alternative tag of each token."""
        roles = [int(Role.NONE) if start < end else IGNORED for start, end in offsets]
        tags = [int(Alternative.OUTSIDE) if start < end else IGNORED for start, end in offsets]
        for at, (start, end) in enumerate(offsets):
            for first, last, role in self.roles:
                if first <= start < end <= last:
                    roles[at] = role
            for first, last in self.alternatives:
                if first <= start < end <= last:
                    tags[at] = int(Alternative.FIRST_WORD if start == first else Alternative.LATER_WORD)
        return roles, tags


def content_lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line and not line.startswith("#")]

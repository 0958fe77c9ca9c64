"""A record of a reviewer's decisions, beside the sheet.

A spreadsheet saves its whole copy of a sheet, and so undoes whatever was decided since it opened the file.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from hf_vqa.errors import check_format_version

FORMAT_VERSION = 1
Cells = tuple[str, str]  # a row's answer, and its mark under `checked`


class Decision(msgspec.Struct):
    """What a row is to hold, and all that it held before. `photo_bytes` tells a new photo under an old name."""

    row: str
    photo_bytes: int
    cells: Cells
    earlier: list[Cells]
    format_version: int = FORMAT_VERSION


class Journal:
    """Each row's latest decision, oldest first.

    Example: `Journal(Path("sheet.csv")).missing(cells_of)` gives the decisions that the sheet has lost.
    """

    def __init__(self, sheet: Path) -> None:
        self.path = sheet.with_name(f".{sheet.name}.review")
        self.decisions: dict[str, Decision] = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(msgspec.DecodeError):  # a kill may have cut a line short
                check_format_version(
                    self.path, msgspec.json.decode(line, type=dict).get("format_version"), FORMAT_VERSION
                )
                self._keep(msgspec.json.decode(line, type=Decision))

    def add(self, row: str, photo_bytes: int, before: Cells, after: Cells) -> None:
        earlier = self.decisions[row].earlier if row in self.decisions else []
        decision = Decision(row, photo_bytes, after, [*dict.fromkeys([*earlier, before])])
        with self.path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(decision))
            file.flush()
            os.fsync(file.fileno())
        self._keep(decision)

    def _keep(self, decision: Decision) -> None:
        self.decisions.pop(decision.row, None)
        self.decisions[decision.row] = decision

    def missing(self, cells_of: Callable[[Decision], Cells | None]) -> list[Decision]:
        """The decisions whose rows are as they were before, oldest first. Any other change to a row is a person's."""
        missing = []
        for decision in reversed(self.decisions.values()):
            cells = cells_of(decision)
            if cells != decision.cells and cells in decision.earlier:
                missing.append(decision)
            elif cells == decision.cells and cells not in decision.earlier:
                break  # whoever saved the sheet had this decision, and so every one before it
        return missing[::-1]

"""A sheet under review: its rows in the order to check them, and the decisions made on them."""

from collections import Counter, defaultdict
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from hf_vqa.data.photo_paths import PhotoFinder
from hf_vqa.data.table_cells import ANSWER_SEPARATORS, listed, mark_in
from hf_vqa.demo.review.journal import Cells, Decision, Journal
from hf_vqa.errors import InputError
from hf_vqa.files.sheets import Sheet, SheetChangedError
from hf_vqa.runtime.calls import checked_question
from hf_vqa.training.plan import digest

PAGE_ROWS = 24
CHECKED = "x"
_DIGIT_KEYS = 9
_YES_NO = ["yes", "no"]


class Card(NamedTuple):
    """A row as the page shows it. `offers` are the answers that the keys 1 to 9 give."""

    key: str
    image: str
    question: str
    cells: Cells
    is_checked: bool
    answer: dict[str, Any]
    offers: list[str]


class Review:
    """Rows are known by their photo and question, so a spreadsheet may sort, add or delete rows meanwhile.

    Example:
        review = Review(Path("sheet.csv"))
        least_sure = review.cards(1)[0]
        review.decide(least_sure.key, least_sure.cells, "red")
    """

    def __init__(self, path: Path, images: Path | None = None) -> None:
        self.path, self.images = path, images
        self.lock = RLock()
        self.notice = ""
        self._open()
        if not self._order:
            raise InputError(f"{path}: has no rows to review")

    def _open(self) -> None:
        self._stamp, self._sheet = self._file_stamp(), Sheet(self.path)
        self._journal, self._photos = Journal(self.path), PhotoFinder(self.images or self.path.parent)
        self._places: dict[str, int] = {}
        self._given: dict[str, Counter[str]] = defaultdict(Counter)  # each question's answers
        repeats: Counter[tuple[str, str]] = Counter()
        rows = self._sheet.rows
        for at, row in enumerate(rows):
            if all(asked := (row["image"], row["question"])):
                self._places[digest(*asked, repeats[asked])] = at
                repeats[asked] += 1
                self._given[row["question"]][row["answer"]] += 1
        # No decision changes a row's note or score, so the pages stay as they are.
        doubt = {key: (not rows[at]["note"], self._sheet.answer(at)["score"], key) for key, at in self._places.items()}
        self._order = sorted(doubt, key=doubt.__getitem__)
        self._unsaved: dict[str, Cells] = {}
        if count := self._save():
            self.notice = f"Another program saved an older copy of the sheet. Decisions put back: {count:,}."

    def _file_stamp(self) -> tuple[int, int] | None:
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_mtime_ns, status.st_size)

    def refresh(self) -> None:
        """Follows the file, and writes any decisions that it lacks."""
        with self.lock:
            if self._file_stamp() != self._stamp:
                self._open()
            elif self._unsaved:
                self._save()

    def _save(self) -> int:
        """Returns the number of rows written. What cannot be written now stays in the journal."""
        missing = self._journal.missing(self._cells_in_sheet)
        self.notice = ""
        self._unsaved = {decision.row: decision.cells for decision in missing}
        for key, (answer, mark) in list(self._unsaved.items()):
            try:
                self._sheet.change(self._places[key], answer=answer, checked=mark)
            except SheetChangedError:
                self._open()
                return 0
            except (InputError, OSError) as error:
                self.notice = f"The sheet cannot be saved ({error}). Your work is kept, and is saved once it can be."
                return 0
            self._stamp = self._file_stamp()
            del self._unsaved[key]
        return len(missing)

    def _cells_in_sheet(self, decision: Decision) -> Cells | None:
        if decision.row not in self._places or self._photo_bytes(decision.row) != decision.photo_bytes:
            return None
        row = self._row(decision.row)
        return row["answer"], row["checked"]

    def _row(self, key: str) -> dict[str, str]:
        if key not in self._places:
            raise InputError("this row is no longer in the sheet")
        return self._sheet.rows[self._places[key]]

    def _cells(self, key: str) -> Cells:
        row = self._row(key)
        return self._unsaved.get(key) or (row["answer"], row["checked"])

    def _photo_bytes(self, key: str) -> int:
        path, fault = self._photos.find(self._row(key)["image"])
        return 0 if fault or not Path(path).exists() else Path(path).stat().st_size

    def photo(self, key: str) -> Path:
        """A photo is reached only through a row that names it."""
        with self.lock:
            path, fault = self._photos.find(self._row(key)["image"])
        if fault:
            raise InputError(fault)
        return Path(path)

    def decide(self, key: str, seen: Cells, answer: str | None) -> None:
        """Marks the row as checked, with this answer. None takes the decision back. `seen` is what the page showed."""
        with self.lock:
            self.refresh()
            if (before := self._cells(key)) != seen:
                raise InputError("this row was changed elsewhere, so it is shown again as it now is")
            if answer is None:
                made = self._journal.decisions.get(key)
                after = (made.earlier[0][0] if made and made.cells == before else before[0]), ""
            else:
                answer = " ".join(answer.split())
                after = checked_question(answer, "answer") if answer else before[0], CHECKED
            self._journal.add(key, self._photo_bytes(key), before, after)
            given = self._given[self._row(key)["question"]]
            given[before[0]] -= 1
            given[after[0]] += 1
            self._save()

    @property
    def pages(self) -> int:
        return max(1, -(-len(self._order) // PAGE_ROWS))

    def summary(self) -> dict[str, Any]:
        with self.lock:
            is_checked = [bool(mark_in(self._cells(key)[1])) for key in self._order]
            first = is_checked.index(False) if not all(is_checked) else 0
            counts = {"rows": len(is_checked), "checked": sum(is_checked), "pages": self.pages}
            return counts | {"first_unchecked_page": first // PAGE_ROWS + 1, "notice": self.notice}

    def labels(self) -> int:
        """How many checked answers the saved sheet holds."""
        with self.lock:
            self.refresh()
            if self._unsaved:
                raise InputError(self.notice)
            return sum(bool(mark_in(row["checked"]) and row["answer"]) for row in self._sheet.rows)

    def cards(self, page: int) -> list[Card]:
        with self.lock:
            return [self.card(key) for key in self._order[(page - 1) * PAGE_ROWS : page * PAGE_ROWS]]

    def card(self, key: str) -> Card:
        with self.lock:
            row, cells = self._row(key), self._cells(key)
            answer = self._sheet.answer(self._places[key]) | {"answer": cells[0] or None}
            offers = self._offers(row, cells[0])
        return Card(key, row["image"], row["question"], cells, bool(mark_in(cells[1])), answer, offers)

    def _offers(self, row: dict[str, str], answer: str) -> list[str]:
        """The row's choices, or else the question's usual answers, in an order that keeps each digit's meaning."""
        guess = answer or row["best_guess"]
        offers = listed(row["choices"], ANSWER_SEPARATORS + ",")
        if not offers and guess in _YES_NO:
            return _YES_NO
        if not offers:
            usual = sorted(text for text, _ in (+self._given[row["question"]]).most_common(_DIGIT_KEYS - 1))
            offers = list(filter(None, dict.fromkeys([*usual, guess])))
        return [] if any(text[0].isdecimal() for text in offers) else offers[:_DIGIT_KEYS]  # a number must be typed

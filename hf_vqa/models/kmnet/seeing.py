"""What KM-net asks of the part that looks at the photo. Photos are given by the place of a question about them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from hf_vqa.knowledge.layouts import Kind
from hf_vqa.models.kmnet.ranker import Clues


class Sighting(NamedTuple):
    """What was found of one thing in one photo."""

    log_odds: float  # that the photo shows it
    box: list[float] | None  # None if it failed the presence check
    clues: Clues


class VisualQuery(NamedTuple):
    question: int
    kind: Kind
    triplet: tuple[str, str, str]  # with "" for the part that is asked for
    is_last: bool
    passed: tuple[str, ...] = ()  # the things of the step before


Guesses = list[tuple[float, str]]  # log-probabilities and names, best first


class Sight(Protocol):
    """The visual module's part in answering: eq. 1 on region features, or DAG."""

    looks_at_once: int  # the most things that are looked for on behalf of one question, at one depth

    def can_look_for(self, name: str, is_added: bool) -> bool:
        """`is_added` tells that the name is from a user's own facts, and so worth more time."""

    def look_for(self, wanted: Sequence[tuple[int, str]]) -> list[Sighting]: ...

    def run(self, queries: Sequence[VisualQuery]) -> list[Guesses]:
        """Q_ab_I, Q_ar_I and Q_rb_I."""

    def meant(self, questions: Sequence[int]) -> list[Guesses]:
        """What each question may mean by "this"."""

    def guess(self, question: int) -> Guesses:
        """Answers to the question itself, from the photo alone."""

"""Why a strict score lies well below a looser one: answers that are right, in another form."""

from collections import defaultdict
from collections.abc import Sequence

from hf_vqa.scoring.sentences import sentence_score
from hf_vqa.scoring.vqa import score_under
from hf_vqa.text.normalisation import canonical_answer, lenient_answer, normalise_answer

WIDE_GAP = 1.0  # points of accuracy
_FORMS = {
    "differ only in capitals, spacing or closing punctuation": canonical_answer,
    "differ only in articles, punctuation or number words": normalise_answer,
    "differ only in plurals, hyphens or the order of a list": lenient_answer,
}
_SENTENCE = "give the reference inside a longer phrase or a sentence"


class Gaps:
    """Adds up the points that a strict score loses to each difference of form, and keeps an example of each.

    >>> gaps = Gaps()
    >>> gaps.add("Yes", ["yes"], strict_score=0)
    >>> gaps.notes(questions=4)
    ["25.00 points are lost to answers that differ only in capitals, spacing or closing punctuation: 'Yes' for 'yes'."]
    """

    def __init__(self) -> None:
        self._lost: defaultdict[str, float] = defaultdict(float)
        self._examples: dict[str, str] = {}

    def add(self, prediction: str, references: Sequence[str], strict_score: float, question: str = "") -> None:
        if strict_score == 1 or not prediction.strip():
            return
        best = strict_score
        for cause, score in _looser_scores(prediction, references, question).items():
            if score > best:
                self._lost[cause] += score - best
                best = score
                if cause not in self._examples:
                    meant = max(references, key=lambda one: _looser_scores(prediction, [one], question)[cause])
                    self._examples[cause] = f"{prediction[:80]!r} for {meant[:80]!r}"

    def notes(self, questions: int) -> list[str]:
        """A sentence for each cause, largest first. There is none unless the whole gap is wide."""
        points = {cause: 100 * lost / questions for cause, lost in self._lost.items()}
        if sum(points.values()) < WIDE_GAP:
            return []
        return [
            f"{points[cause]:.2f} points are lost to answers that {cause}: {self._examples[cause]}."
            for cause in sorted(points, key=points.__getitem__, reverse=True)
        ]


def _looser_scores(prediction: str, references: Sequence[str], question: str) -> dict[str, float]:
    scores = {cause: score_under(form, prediction, references) for cause, form in _FORMS.items()}
    return scores | {_SENTENCE: sentence_score(prediction, references, question)}

"""Scores several models' answers to the same questions, and compares each with the first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from hf_vqa.scoring.gaps import Gaps
from hf_vqa.scoring.intervals import interval_from_totals
from hf_vqa.scoring.summary import Record, Summary, image_block
from hf_vqa.text.normalisation import canonical_answer


class PairedDifference:
    """How much better a second model is than a first, in points, by the paired bootstrap over images (Koehn 2004).

    Both models meet the same hard photos, so this interval is narrower than their own two suggest.

    >>> paired = PairedDifference()
    >>> paired.add({"answer": "red"}, ("pink", "red"), (0, 1))
    >>> paired.add({"answer": "two"}, ("two", "two"), (1, 1))
    >>> paired.result()["difference"], len(paired.result()["changed"])
    (50.0, 1)
    """

    def __init__(self) -> None:
        self._blocks: defaultdict[int, list[float]] = defaultdict([0.0, 0].copy)  # summed difference, questions
        self._changed: list[dict[str, Any]] = []
        self._count = 0

    def add(self, row: Record, answers: tuple[str, str], scores: tuple[float, float]) -> None:
        self._count += 1
        difference = scores[1] - scores[0]
        block = self._blocks[image_block(row, self._count)]
        block[0] += difference
        block[1] += 1
        if difference or canonical_answer(answers[0]) != canonical_answer(answers[1]):
            asked = {name: row.get(name) for name in ("question_id", "image_id", "question", "answer")}
            self._changed.append(asked | {"before": answers[0], "after": answers[1], "difference": 100 * difference})

    def result(self) -> dict[str, Any]:
        blocks = self._blocks.values()
        # An interval is of scores from 0 to 1, and a difference runs from -1 to 1.
        ends = interval_from_totals([(total + count) / 2 for total, count in blocks], [count for _, count in blocks])
        return {
            "difference": 100 * sum(total for total, _ in blocks) / self._count,
            "difference_interval": [100 * (2 * end - 1) for end in ends],
            "better": sum(change["difference"] > 0 for change in self._changed),
            "worse": sum(change["difference"] < 0 for change in self._changed),
            "changed": self._changed,
        }


def score_models(answered: Iterable[tuple[Record, Sequence[Record]]], models: int) -> list[dict[str, Any]]:
    """Each model's `Summary` and `notes`, from rows with one prediction for each model.

    Every result but the first also has its `PairedDifference` from the first.
    """
    summaries, gaps = [Summary() for _ in range(models)], [Gaps() for _ in range(models)]
    pairs = {model: PairedDifference() for model in range(1, models)}
    for row, predictions in answered:
        answers = [prediction["answer"] or "" for prediction in predictions]
        scores = [summary.add(row, prediction) for summary, prediction in zip(summaries, predictions, strict=True)]
        for gap, answer, score in zip(gaps, answers, scores, strict=True):
            gap.add(answer, row["answers"], score, row.get("question") or "")
        for model, pair in pairs.items():
            pair.add(row, (answers[0], answers[model]), (scores[0], scores[model]))
    results = [summary.result() for summary in summaries]
    for model, (result, gap) in enumerate(zip(results, gaps, strict=True)):
        result |= {"notes": gap.notes(result["count"])} | (pairs[model].result() if model else {})
    return results

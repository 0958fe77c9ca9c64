"""What a report needs beyond the scores, gathered one row at a time in memory that does not grow."""

from collections import Counter, defaultdict
from random import Random
from typing import NamedTuple

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.models.base import Answer
from hf_vqa.models.processing import Row
from hf_vqa.report.box_accuracy import BoxAccuracy, TrueBoxes
from hf_vqa.report.coverage import Coverage
from hf_vqa.scoring.summary import Summary
from hf_vqa.scoring.triplets import triplet_scores
from hf_vqa.text.normalisation import canonical_answer

EXAMPLES = 8  # of each outcome
OUTCOMES = {
    "Right": "The answer has full marks.",
    "Partly right": "Some of the reference answers agree, but too few for full marks.",
    "Wrong group": "The model answered from a group that does not hold the true answer.",
    "Wrong concept": "The model chose the right group, and a rival concept in it.",
    "Unknown answer": "The true answer is not among those that the model can give.",
    "Wrong facts": "The model missed a fact that the true answer rests on.",
    "Wrong answer": "Another answer, or the true one in other words.",
    "No answer": "The model found no fact to support an answer.",
}


class ScoredRow(NamedTuple):
    row: Row
    answer: Answer


class Findings:
    """`add` suits `evaluate(observe=...)`. `space` is the model's label space, if it has one."""

    def __init__(self, space: LabelSpace | None, true_boxes: TrueBoxes | None = None) -> None:
        self.space, self._true_boxes = space, true_boxes
        self.boxes, self.coverage = BoxAccuracy(), Coverage()
        self.outcomes: Counter[str] = Counter()
        self.examples: defaultdict[str, list[ScoredRow]] = defaultdict(list)
        self.confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)  # true group -> predicted groups
        self.by_group: defaultdict[str, Summary] = defaultdict(Summary)
        self._random = Random(0)

    def add(self, row: Row, answer: Answer, score: float) -> None:
        if self._true_boxes:
            row = {**row, "target_box": self._true_boxes.of(row)}
        self.boxes.add(row, answer)
        self.coverage.add(answer, score)
        groups = self.space.groups_of(canonical_answer(row["answer"])) if self.space else []
        if group := self._true_group(row, answer, groups):
            self.confusion[group][answer["group"]] += 1
            scored = {name: row.get(name) for name in ("answer", "answers", "image_id")}
            self.by_group[group].add(scored, {"answer": answer["answer"]})
        outcome = self._outcome(row, answer, score, groups)
        self.outcomes[outcome] += 1
        kept = self.examples[outcome]  # a reservoir: every row is as likely to be shown
        if len(kept) < EXAMPLES:
            kept.append(ScoredRow(row, answer))
        elif (place := self._random.randrange(self.outcomes[outcome])) < EXAMPLES:
            kept[place] = ScoredRow(row, answer)

    def _true_group(self, row: Row, answer: Answer, groups: list[str]) -> str | None:
        """In the model's own groups, which need not be the dataset's. A concept may be in several."""
        if not groups:
            return row["group"] if self.space and row.get("group") in self.space.groups else None
        return next((group for group in (answer["group"], row.get("group")) if group in groups), groups[0])

    def _outcome(self, row: Row, answer: Answer, score: float, groups: list[str]) -> str:
        if score > 0:
            return "Right" if score > 0.999 else "Partly right"
        if answer["answer"] is None:
            return "No answer"
        if self.space and not groups:
            return "Unknown answer"
        if self.space:
            return "Wrong concept" if answer["group"] in groups else "Wrong group"
        missed = row.get("facts") and triplet_scores(answer["facts"], row["facts"]).recall < 1
        return "Wrong facts" if missed else "Wrong answer"

"""Accuracy against the share of questions that are answered."""

from typing import NamedTuple

import numpy as np

from hf_vqa.models.base import Answer

STEPS = 100


class CoveragePoint(NamedTuple):
    """What `--threshold` gives, in percent. A threshold of None stands for `--force-answer`."""

    threshold: float | None
    answered: float
    accuracy: float


class Coverage:
    """Counts forced answers by their score, with those that the model would decline apart.

    Example: after `coverage.add(answer, score=1.0)`, `coverage.curve()[0].accuracy`.
    """

    def __init__(self) -> None:
        self._counts, self._scores = np.zeros(STEPS + 1), np.zeros(STEPS + 1)  # surest first; then the declined

    def add(self, answer: Answer, score: float) -> None:
        is_declined = answer["answer"] is None or "note" in answer
        place = STEPS if is_declined else max(0, STEPS - 1 - int(answer.get("score", 0) * STEPS))
        self._counts[place] += 1
        self._scores[place] += score

    def curve(self) -> list[CoveragePoint]:
        """From the highest threshold that leaves any answer down to 0, and then every answer, if that is more."""
        counts, scores = self._counts.cumsum(), self._scores.cumsum()
        thresholds = [*(step / STEPS for step in reversed(range(STEPS))), *[None] * bool(self._counts[-1])]
        return [
            CoveragePoint(threshold, 100 * counts[at] / counts[-1], 100 * scores[at] / counts[at])
            for at, threshold in enumerate(thresholds)
            if counts[at]
        ]

"""Calibrated scores, and declining to answer."""

import math
from collections.abc import Sequence

import numpy as np

from hf_vqa.models.base import Answer

_EDGE = 1e-6
_ANCHORS = np.linspace(-3, 3, 8)  # log-odds of made-up answers that are right as often as they claim


def fit_calibration(scores: Sequence[float], accuracies: Sequence[float]) -> list[float]:
    """Platt scaling of the best answers' scores. A few made-up answers keep a tiny validation set safe."""
    from sklearn.linear_model import LogisticRegression

    clipped = np.clip(scores, _EDGE, 1 - _EDGE)
    log_odds = np.concatenate([np.log(clipped / (1 - clipped)), _ANCHORS])
    right = np.concatenate([accuracies, 1 / (1 + np.exp(-_ANCHORS))])
    fitted = LogisticRegression(C=np.inf).fit(  # a partly right answer counts in part on each side
        np.tile(log_odds, 2)[:, None], np.repeat([1, 0], len(right)), np.concatenate([right, 1 - right])
    )
    return [round(max(float(fitted.coef_[0, 0]), 0.01), 4), round(float(fitted.intercept_[0]), 4)]  # order is kept


def calibrated(answers: list[Answer], calibration: Sequence[float] | None) -> list[Answer]:
    """Rescores a question's answers in place."""
    if calibration and answers[0]["answer"] is not None:
        raw = _clipped(answers[0]["score"])
        rescored(answers, calibration[0] * math.log(raw / (1 - raw)) + calibration[1])
    return answers


def rescored(answers: list[Answer], log_odds: float) -> None:
    """Gives the best answer these odds. The runners-up share what it leaves, and stay behind it."""
    raw = _clipped(answers[0]["score"])
    best = answers[0]["score"] = (1 + math.tanh(log_odds / 2)) / 2
    for answer in answers[1:]:
        answer["score"] = min(best, answer["score"] * min((1 - best) / (1 - raw), best / raw))


def _clipped(score: float) -> float:
    return min(max(score, _EDGE), 1 - _EDGE)


def withheld(answers: list[Answer], threshold: float, force_answer: bool) -> list[Answer]:
    """Where the model has a reason to decline, or no answer reaches the threshold, one entry remains.

    It has `answer` None, and keeps the `best_guess`. The box of a declined answer would show nothing true.
    """
    best = answers[0]
    if best["answer"] is not None and "note" in best and not force_answer:
        return [best | {"answer": None, "best_guess": best["answer"], "box": None, "boxes": []}]
    if best["answer"] is None or best["score"] >= threshold:
        return [best, *(answer for answer in answers[1:] if answer["score"] >= threshold)]
    return [best | {"answer": None, "best_guess": best["answer"]}]

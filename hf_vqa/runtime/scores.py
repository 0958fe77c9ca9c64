"""Calibrated scores, and declining to answer."""

import math
from collections.abc import Sequence
from typing import Any

Answer = dict[str, Any]  # "answer", "score" and the evidence; every "box" is x1, y1, x2, y2 in 0..1
EDGE = 1e-6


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
    return min(max(score, EDGE), 1 - EDGE)


def withheld(answers: list[Answer], threshold: float, force_answer: bool) -> list[Answer]:
    """Where the model has a reason to decline, or no answer reaches the threshold, one entry remains.

    It has `answer` None, and keeps the `best_guess`. The evidence of a declined answer would show nothing true.
    """
    best = answers[0]
    if best["answer"] is not None and "note" in best and not force_answer:
        evidence: Answer = {name: [] for name in ("facts", "steps") if name in best} | {"box": None, "boxes": []}
        return [best | evidence | {"answer": None, "best_guess": best["answer"]}]
    if best["answer"] is None or best["score"] >= threshold:
        return [best, *(answer for answer in answers[1:] if answer["score"] >= threshold)]
    return [best | {"answer": None, "best_guess": best["answer"]}]

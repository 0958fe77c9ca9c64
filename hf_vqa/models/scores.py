"""Calibrated scores, and abstaining below a threshold."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from hf_vqa.models.base import Answer

_EDGE = 1e-6


def fit_calibration(scores: Sequence[float], accuracies: Sequence[float]) -> list[float]:
    """Platt scaling of the best answers' scores. A weak pull towards no change keeps a tiny validation set safe."""
    log_odds = torch.from_numpy(np.array(scores, np.float64)).logit(_EDGE)
    targets = torch.from_numpy(np.array(accuracies, np.float64))
    values = torch.zeros(2, dtype=torch.float64, requires_grad=True)  # the slope's logarithm, and the intercept
    optimizer = torch.optim.LBFGS([values], max_iter=50, line_search_fn="strong_wolfe")

    def misfit() -> torch.Tensor:
        optimizer.zero_grad()
        calibrated = values[0].exp() * log_odds + values[1]
        loss = (
            functional.binary_cross_entropy_with_logits(calibrated, targets, reduction="sum") + values.square().sum()
        )
        loss.backward()
        return loss

    optimizer.step(misfit)
    return [round(values[0].exp().item(), 4), round(values[1].item(), 4)]


def calibrated(answers: list[Answer], calibration: Sequence[float] | None) -> list[Answer]:
    """Rescores a question's answers in place. The runners-up share what the best one leaves, and stay behind it."""
    if calibration and answers[0]["answer"] is not None:
        raw = min(max(answers[0]["score"], _EDGE), 1 - _EDGE)
        log_odds = calibration[0] * math.log(raw / (1 - raw)) + calibration[1]
        best = answers[0]["score"] = (1 + math.tanh(log_odds / 2)) / 2
        for answer in answers[1:]:
            answer["score"] = min(best, answer["score"] * min((1 - best) / (1 - raw), best / raw))
    return answers


def above_threshold(answers: list[Answer], threshold: float) -> list[Answer]:
    """Where no answer reaches the threshold, one entry has `answer` None and keeps the `best_guess`."""
    best = answers[0]
    if best["answer"] is None or best["score"] >= threshold:
        return [best, *(answer for answer in answers[1:] if answer["score"] >= threshold)]
    return [best | {"answer": None, "best_guess": best["answer"]}]

"""Probabilities and their logarithms, along the last axis. SciPy has these, and an export does without it."""

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike


def logsumexp(scores: ArrayLike) -> ndarray:
    return np.logaddexp.reduce(scores, -1)


def log_softmax(scores: ArrayLike) -> ndarray:
    return np.asarray(scores) - logsumexp(scores)[..., None]


def softmax(scores: ArrayLike) -> ndarray:
    return np.exp(log_softmax(scores))


def sigmoid(log_odds: ArrayLike) -> ndarray:
    return np.exp(-np.logaddexp(0, np.negative(log_odds)))


def logit(probabilities: ArrayLike, edge: float) -> ndarray:
    kept = np.clip(np.asarray(probabilities, float), edge, 1 - edge)
    return np.log(kept / (1 - kept))

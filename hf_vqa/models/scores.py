"""Fitting the calibration of scores."""

from collections.abc import Sequence

import numpy as np

from hf_vqa.runtime.logits import logit
from hf_vqa.runtime.scores import EDGE

_ANCHORS = np.linspace(-3, 3, 8)  # log-odds of made-up answers that are right as often as they claim


def fit_calibration(scores: Sequence[float], accuracies: Sequence[float]) -> list[float]:
    """Platt scaling of the best answers' scores. A few made-up answers keep a tiny validation set safe."""
    from sklearn.linear_model import LogisticRegression

    log_odds = np.concatenate([logit(scores, EDGE), _ANCHORS])
    right = np.concatenate([accuracies, 1 / (1 + np.exp(-_ANCHORS))])
    fitted = LogisticRegression(C=np.inf).fit(  # a partly right answer counts in part on each side
        np.tile(log_odds, 2)[:, None], np.repeat([1, 0], len(right)), np.concatenate([right, 1 - right])
    )
    return [round(max(float(fitted.coef_[0, 0]), 0.01), 4), round(float(fitted.intercept_[0]), 4)]  # order is kept

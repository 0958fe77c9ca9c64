"""95% confidence intervals by the percentile bootstrap, resampling images rather than questions.

Questions about one photo tend to be right or wrong together, so resampling them singly gives too narrow an interval.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from hf_vqa.errors import InputError

RESAMPLES = 1_000
TAIL = 0.025
FEW_IMAGES = 20


def number_groups(keys: Iterable[Hashable]) -> np.ndarray:
    """Numbers equal keys alike, from 0, in order of first appearance: (keys,)."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)


def accuracy_interval(
    scores: Sequence[float] | np.ndarray, image_ids: Sequence[Hashable] | np.ndarray | None = None
) -> tuple[float, float]:
    """The interval of the mean of `scores`, all from 0 to 1. With no `image_ids`, each question is its own image."""
    if image_ids is None:
        return interval_from_totals(scores, np.ones(len(scores)))
    if len(image_ids) != len(scores):
        raise InputError(f"there are {len(scores):,} scores but {len(image_ids):,} image ids")
    if isinstance(image_ids, np.ndarray):
        images = np.unique(image_ids, return_inverse=True)[1]
    else:
        images = number_groups(image_ids)
    return interval_from_totals(np.bincount(images, weights=scores), np.bincount(images))


def interval_from_totals(totals: ArrayLike, counts: ArrayLike) -> tuple[float, float]:
    """The same from each image's summed score and number of questions, both (images,).

    The result is seeded, and does not depend on the order of the images.
    """
    totals, counts = np.asarray(totals).round(6), np.asarray(counts)
    images = len(totals)
    if not images:
        raise InputError("an interval needs at least one score")
    # A resample holds only the kinds of image that were met. So where they are few or all alike, also allow for the
    # largest share of unlike images that a sample of this size could well have missed (the Clopper-Pearson bound).
    mean, alike = float(totals.sum() / counts.sum()), TAIL ** (1 / images)
    bound = mean * alike, 1 - (1 - mean) * alike
    if np.ptp(totals / counts) < 1e-6:
        return bound
    # Images with equal totals and counts are interchangeable, so a resample need only draw how many of each kind it
    # holds. That is the same bootstrap at a small part of the cost. A complex number sorts as the pair.
    kinds, frequencies = np.unique(totals + 1j * counts, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(images, frequencies / images, size=RESAMPLES)  # (resamples, kinds)
    low, high = np.quantile((drawn * kinds.real).sum(1) / (drawn * kinds.imag).sum(1), [TAIL, 1 - TAIL])
    if images < FEW_IMAGES:
        low, high = min(low, bound[0]), max(high, bound[1])
    return float(low), float(high)

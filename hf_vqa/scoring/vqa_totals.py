"""VQA accuracy over many questions, for `hf-vqa score vqa` and the `evaluate` module."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

import numpy as np

from hf_vqa.scoring.intervals import accuracy_interval, number_groups
from hf_vqa.scoring.vqa import official_and_normalised


class VqaScores:
    """Each question's `official` and `normalised` score, both (questions,) from 0 to 1, and their totals.

    >>> scores = VqaScores(["Yes"], [["yes"] * 10])
    >>> scores.official.tolist(), scores.normalised.tolist()
    ([0.0], [1.0])
    """

    def __init__(
        self,
        predictions: Iterable[str],
        references: Iterable[Sequence[str]],
        image_ids: Iterable[Hashable] | None = None,
    ) -> None:
        pairs = map(official_and_normalised, predictions, references)
        self.official, self.normalised = np.fromiter(chain.from_iterable(pairs), float).reshape(-1, 2).T
        self._images = np.arange(len(self.official)) if image_ids is None else number_groups(image_ids)

    def interval(self, scores: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> list[float]:
        """The interval of the mean of the `chosen` among `scores`, which is `official` or `normalised`."""
        return list(accuracy_interval(scores[chosen], self._images[chosen]))


def positions_by_type(types: Iterable[str | None]) -> dict[str, np.ndarray]:
    """Where the questions of each type stand, in the types' alphabetical order. None is no type."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(types):
        if name is not None:
            positions.setdefault(name, []).append(position)
    return {name: np.array(positions[name]) for name in sorted(positions)}

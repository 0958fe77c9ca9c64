"""Places answers by meaning: each joins the nearest known group, or forms a new one with others that are far too."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hf_vqa.concepts.k_means import central_member, k_means
from hf_vqa.concepts.word_vectors import embed_phrases, unit_rows

EXAMPLES_PER_GROUP = 32
NEAR = 0.35  # an answer whose closeness to every group is lower is a stranger
SMALLEST_NEW_GROUP = 5
MOST_NEW_GROUPS = 20


def place_by_meaning(answers: Sequence[str], known: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Maps each answer to the name of a group in `known`, or to a new name such as "like pneumonia"."""
    examples = [_spread(concepts) for concepts in known.values()]
    vectors = embed_phrases([*(concept for group in examples for concept in group), *answers])
    # Short phrases all point much the same way; without that shared part, closeness tells groups apart.
    vectors = unit_rows(vectors - vectors[: -len(answers)].mean(axis=0))
    *groups, new = np.split(vectors, np.cumsum([len(group) for group in examples]))
    closeness = np.stack([_closeness(new, group) for group in groups], axis=1)  # (answers, groups)
    names = list(known)
    placed = {answer: names[best] for answer, best in zip(answers, closeness.argmax(axis=1), strict=True)}

    strangers = np.flatnonzero(closeness.max(axis=1) < NEAR)
    count = min(MOST_NEW_GROUPS, math.isqrt(len(strangers) // SMALLEST_NEW_GROUP))
    for cluster in k_means(new[strangers], count) if count else []:
        rows = strangers[cluster]
        if len(rows) >= SMALLEST_NEW_GROUP:
            name = f"like {answers[central_member(new, rows)]}"
            placed.update(dict.fromkeys((answers[row] for row in rows), name))
    return placed


def _spread(concepts: Sequence[str]) -> Sequence[str]:
    """An even sample, which bounds the cost of embedding a large label space."""
    return concepts[:: math.ceil(len(concepts) / EXAMPLES_PER_GROUP)]


def _closeness(answers: np.ndarray, group: np.ndarray) -> np.ndarray:
    """(answers,): the mean of the cosines to the group's centre and to its nearest member."""
    return (answers @ unit_rows(group.mean(axis=0)) + (answers @ group.T).max(axis=1)) / 2

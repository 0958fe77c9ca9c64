"""How well predicted supporting facts match the true ones (HVQR's explanation metric)."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from hf_vqa.errors import InputError
from hf_vqa.text.normalisation import CACHED_ANSWERS, canonical_answer
from hf_vqa.text.relations import relation_key

Triplets = Iterable[Sequence[str]]


class TripletScores(NamedTuple):
    """How well one question's supporting facts match the true ones (Cao et al. 2019).

    >>> triplet_scores([("cup", "used for", "tea")], [("cup", "UsedFor", "tea"), ("cup", "on", "desk")])[:2]
    (1.0, 0.5)
    """

    precision: float  # over predicted triplets: what the paper's Table V calls recall
    recall: float  # over true triplets
    f1: float


@lru_cache(CACHED_ANSWERS)
def _part(text: str) -> str:
    return canonical_answer(text.replace("_", " "))


def _distinct(triplets: Triplets) -> set[tuple[str, str, str]]:
    found = set()
    for triplet in triplets:
        match triplet:
            case [str(subject), str(relation), str(target)]:
                found.add((_part(subject), relation_key(relation), _part(target)))
            case _:
                raise InputError(f"a triplet is three texts, [subject, relation, object], and {triplet!r} is not")
    return found


def triplet_scores(predicted: Triplets, true: Triplets) -> TripletScores:
    """One question's scores, from 0 to 1. Order, repeats, case and underscores do not matter; direction does.

    Relations match as they do in a knowledge base. Predicting nothing scores 0, unless there is nothing to predict.
    """
    predicted, true = _distinct(predicted), _distinct(true)
    if predicted == true:
        return TripletScores(1.0, 1.0, 1.0)
    if not (right := len(predicted & true)):
        return TripletScores(0.0, 0.0, 0.0)
    return TripletScores(right / len(predicted), right / len(true), 2 * right / (len(predicted) + len(true)))

"""The VQA accuracy of one question. Training targets and every score come from `vote_score`."""

from collections.abc import Callable, Sequence
from functools import cache

from hf_vqa.errors import InputError
from hf_vqa.text.normalisation import normalise_answer, trim_answer

OFFICIAL_REFERENCES = 10
VOTES_FOR_FULL_SCORE = 3


@cache
def vote_score(matches: int, references: int) -> float:
    """The score of an answer that `matches` of the `references` gave: of ten, 0, 0.3, 0.6, 0.9 and then 1.

    Each reference is left out in turn, and three votes among the others make a full score. Where there are not three
    others, all of them do, so that a unanimous answer always scores 1.
    """
    if references < 1:
        raise InputError("a question needs at least one reference answer to be scored")
    if references == 1:
        return float(matches)
    needed = min(VOTES_FOR_FULL_SCORE, references - 1)
    votes = matches * min(matches - 1, needed) + (references - matches) * min(matches, needed)
    return votes / (needed * references)


def score_under(form: Callable[[str], str], prediction: str, references: Sequence[str]) -> float:
    """The vote score once `form` has been applied to both sides."""
    return vote_score(list(map(form, references)).count(form(prediction)), len(references))


def official_and_normalised(prediction: str, references: Sequence[str]) -> tuple[float, float]:
    """The official score, and the score with both sides always normalised, each from 0 to 1.

    They differ only where the references all agree: the official scorer then skips normalisation, and marks `Yes`
    wrong against ten `yes`.
    """
    if isinstance(references, str):
        references = [references]
    if references and references.count(prediction) == len(references):
        return 1.0, 1.0
    normalised, matches = normalise_answer(prediction), 0
    distinct = set(references)  # far fewer than ten, as a rule
    for reference in distinct:
        if normalise_answer(reference) == normalised:
            matches += references.count(reference)
    score = vote_score(matches, len(references))
    # Where the references all agree, normalising gives all of them or none. With none, exact match fails too.
    if matches == len(references) and len(trimmed := set(map(trim_answer, distinct))) == 1:
        return float(trim_answer(prediction) in trimmed), score
    return score, score


def question_score(prediction: str, references: Sequence[str]) -> float:
    """The official score of one question, from 0 to 1. A single reference means exact match."""
    return official_and_normalised(prediction, references)[0]

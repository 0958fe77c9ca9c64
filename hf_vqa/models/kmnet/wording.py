"""How much of a name a question spells out. Long words count for more, so no list of small ones is needed."""

from collections.abc import Sequence, Set
from functools import lru_cache

from hf_vqa.knowledge.entries import entity_key, relation_words
from hf_vqa.text.stems import split, stems


@lru_cache(maxsize=2**16)
def name_stems(name: str) -> frozenset[str]:
    return stems(entity_key(name))


@lru_cache(maxsize=2**12)
def relation_stems(relation: str) -> frozenset[str]:
    return stems(relation_words(relation))


def question_stems(question: str) -> frozenset[str]:
    """With those of each word's everyday synonym."""
    return stems(question).union(*map(name_stems, split(question)))


def share(words: Set[str], among: Set[str]) -> float:
    """
    >>> share({"room", "101"}, {"book", "room", "103"}) == 4 / 7
    True
    """
    return sum(map(len, words & among)) / max(1, sum(map(len, words)))


def find_mention(words: Sequence[str], entry: str) -> tuple[int, int] | None:
    """The first and last of the question's words that name `entry`: its own words if they are there, else any."""
    wanted = split(entry)
    if starts := [at for at in range(len(words)) if wanted and words[at : at + len(wanted)] == wanted]:
        return starts[-1], starts[-1] + len(wanted) - 1
    named = name_stems(entry)
    shared = {stem: at for at, word in enumerate(words) for stem in name_stems(word) & named}
    is_enough = share(named, shared.keys()) * 3 > 1
    return (min(shared.values()), max(shared.values())) if is_enough else None

"""Words and their stems, through which a question meets an entry that is worded differently."""

import re
from collections.abc import Sequence
from functools import lru_cache

from snowballstemmer import stemmer

from hf_vqa.data.generator.english import word_set
from hf_vqa.knowledge.entries import entity_key

TOKEN = re.compile(r"\w+|[^\w\s]+")
_FUNCTION_WORDS = word_set("""
    a an the this that these those it its they them their s is are was were be been being do does did has have
    of to for in on at by with from as into than and or what which who where you your we our some very
""")


def split(text: str) -> list[str]:
    return [token.lower() for token in TOKEN.findall(text)]


@lru_cache(maxsize=2**17)
def stem(word: str) -> str:
    """Empty for punctuation and for words that name nothing."""
    if word in _FUNCTION_WORDS or not word[0].isalnum():
        return ""
    return stemmer("english").stemWord(entity_key(word))  # a stemmer holds state, so threads cannot share one


@lru_cache(maxsize=2**17)
def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, split(text))) - {""}


def find_mention(words: Sequence[str], entry: str) -> tuple[int, int] | None:
    """The first and last of the question's words that name `entry`: its own words if they are there, else any."""
    wanted = split(entry)
    starts = [at for at in range(len(words)) if wanted and words[at : at + len(wanted)] == wanted]
    if starts:
        # In "what can the can hold?", the article tells which one it is.
        start = max(starts, key=lambda at: (at > 0 and words[at - 1] in ("the", "a", "an", '"'), at))
        return start, start + len(wanted) - 1
    shared = {stem(word): at for at, word in enumerate(words) if stem(word) in stems(entry)}
    return (min(shared.values()), max(shared.values())) if shared else None

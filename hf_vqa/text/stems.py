"""Words and their stems, through which a question meets a fact that is worded differently."""

import re
from functools import lru_cache

from snowballstemmer import stemmer

from hf_vqa.text.inflection import singular

TOKEN = re.compile(r"\w+|[^\w\s]+")


def split(text: str) -> list[str]:
    """Lower-case words, and the punctuation between them."""
    return [token.lower() for token in TOKEN.findall(text)]


@lru_cache(maxsize=2**17)
def stem(word: str) -> str:
    return stemmer("english").stemWord(singular(word))  # a stemmer holds state, so threads cannot share one


@lru_cache(maxsize=2**16)
def stems(text: str) -> frozenset[str]:
    """Of its words and numbers.

    >>> sorted(stems("Playing with mice, 101"))
    ['101', 'mous', 'play', 'with']
    """
    return frozenset(stem(word) for word in split(text) if word[0].isalnum())

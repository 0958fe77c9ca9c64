"""The key under which differently worded relations meet, in a knowledge base and in scoring alike."""

import re
from functools import lru_cache

from hf_vqa.text.synonyms import RELATION_SYNONYMS
from hf_vqa.text.verbs import VERB_OF_FORM

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_LEADING_BE = re.compile(r"^(?:is|are) (?!an?$)(?:an? )?")


def relation_words(text: str) -> str:
    """A relation as plain words: "used for" from "/r/UsedFor", "used_for" or "is used for"."""
    words = " ".join(_WORD_BREAK.sub(" ", text.strip().removeprefix("/r/")).lower().split())
    return _LEADING_BE.sub("", words) or text.strip()


@lru_cache(maxsize=2**16)
def relation_key(text: str) -> str:
    """One key for "UsedFor", "used for" and "/r/UsedFor", and one for "wears" and "wearing"."""
    first, *others = relation_words(text).split(" ")
    # "has" is left as it is, so that "has property" meets "hasproperty".
    key = "".join([VERB_OF_FORM[first].plain if first in VERB_OF_FORM and first != "has" else first, *others])
    return RELATION_SYNONYMS.get(key, key)

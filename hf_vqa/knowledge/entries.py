"""Keys under which differently worded entities and relations meet. People see the wording, never the key."""

import re
from functools import lru_cache

from hf_vqa.text.normalisation import lenient_answer
from hf_vqa.text.relations import relation_key, relation_words
from hf_vqa.text.synonyms import ENTITY_SYNONYMS

__all__ = ["entity_key", "relation_key", "relation_words"]

# Plurals that name something other than their singular does.
_PLURAL_ONLY = re.compile(r"(?:the |a pair of )?(glasses|shorts|goods|arms|spectacles)")
# What lenient matching would drop, though it tells names apart: "vitamin A", "C++", "B-", "-5".
_DISTINGUISHING_MARK = re.compile(r"(?<= )a(?=-?$)|[-+]+$|^-(?=\d)")


@lru_cache(maxsize=2**18)
def entity_key(text: str) -> str:
    """One key for "bikes", "a bicycle" and "Bicycle"."""
    lowered = text.strip().lower()
    if plural := _PLURAL_ONLY.fullmatch(lowered):
        return plural.group(1)
    key = lenient_answer(lowered) + "".join(_DISTINGUISHING_MARK.findall(lowered))
    return ENTITY_SYNONYMS.get(key, key) or lowered

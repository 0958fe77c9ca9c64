"""English inflection: nouns by `pluralizer`, verbs by `lemminflect`, and "a" or "an" by `inflect`.

The last two are slow to load, so each is imported when it is first needed. Answering a question never needs `inflect`.
"""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from pluralizer import Pluralizer

if TYPE_CHECKING:
    import inflect

_NOUNS = Pluralizer()
# Saved KM-nets hold words in these forms. Text is not tagged, so "lives" is taken for the verb.
for _pair in ["daisy daisies", "jean jeans", "lens lenses", "live lives", "scissor scissors"]:
    _NOUNS.add_irregular_rule(*_pair.split())
# The library inflects these too, which would make "these" match "this", and "dice" match "die".
_UNCHANGED = frozenset(
    {"are", "data", "dice", "have", "our", "their", "themselves", "these", "they", "those", "were", "species"}
)


class Verb(NamedTuple):
    """The forms of a verb that questions are built from.

    >>> conjugated("sit")
    Verb(plain='sit', third_person='sits', progressive='sitting')
    """

    plain: str
    third_person: str
    progressive: str


@lru_cache(maxsize=2**16)
def singular(word: str) -> str:
    """The singular of a lower-case word. It sees no sentence, so it serves matching and not grammar."""
    if len(word) < 3 or not word.isalpha() or word in _UNCHANGED:
        return word
    return _NOUNS.singular(word)


def plural(name: str) -> str:
    """The plural of a name of one or more words: "slices of pizza", "wine glasses"."""
    phrase, of, rest = name.partition(" of ")
    start, space, noun = phrase.rpartition(" ")
    return start + space + _NOUNS.plural(noun) + of + rest


def with_article(name: str) -> str:
    """The name after "a" or "an", by its sound: "an hourglass", "a unicycle"."""
    return f"{_articles().a(name).split()[0]} {name}"


@cache
def _articles() -> "inflect.engine":
    import inflect

    return inflect.engine()


@lru_cache(maxsize=2**12)
def conjugated(plain: str) -> Verb:
    return Verb(plain, _verb_forms(plain, "VBZ")[0], _verb_forms(plain, "VBG")[0])


def past_participles(plain: str) -> tuple[str, ...]:
    """Every spelling, as in "burned" and "burnt"."""
    return _verb_forms(plain, "VBN")


def _verb_forms(plain: str, penn_tag: str) -> tuple[str, ...]:
    from lemminflect import getInflection

    return getInflection(plain, penn_tag)


@lru_cache(maxsize=2**16)
def plain_form(word: str) -> str:
    """The verb that a lower-case word may be a form of. Auxiliaries stay as they are.

    >>> [plain_form(word) for word in ("kept", "fed", "was", "kettle")]
    ['keep', 'feed', 'was', 'kettle']
    """
    from lemminflect import getAllLemmas

    lemmas = getAllLemmas(word)
    return word if "AUX" in lemmas else lemmas.get("VERB", [word])[0]

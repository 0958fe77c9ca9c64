"""Just enough grammar to put a name into a sentence unchanged: its number, article and preposition."""

import re
from functools import cache, lru_cache

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.text.inflection import past_participles, singular, with_article
from hf_vqa.text.verbs import SCENE_VERBS


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PREPOSITIONS = word_set("""
    about above across against along alongside among around at atop behind below beneath beside between by for from in
    inside into near of off on onto outside over past than through to toward towards under underneath with within
""")
_PEOPLE = word_set("person people man woman boy girl child baby lady guy player skier surfer rider human")
_DETERMINERS = word_set("a an any the one two three four five six eight many much most some all no every each lot")
_UNCOUNTED = word_set("""
    air art bread breakfast broccoli cheese clothing coffee dinner dirt earth electricity energy entertainment
    equipment fiction food fuel fun fur furniture glass grass hair home ice information juice knowledge luggage lunch
    meat metal milk money music nature news oil outdoors outside paper plastic potassium rain rice salt sand silverware
    snow soil space steel sugar sunlight tea technology traffic transport transportation trash water wine winter wood
    wool work
""")
_PLACE_NAMES = word_set("""
    africa america asia australia california canada china disneyland england europe france germany india italy japan
    london mars mexico michigan paris texas venus york
""")
_SURFACES = word_set("""
    beach bed bench boat chair couch counter desk desktop earth farm floor foot freeway ground hand head highway hill
    lap motorway mountain plate porch road roof rug runway shelf sidewalk sofa stove street table track wall windowsill
""")
_VENUES = word_set("airport circus game home party school station stop university work")
_ACTIONS = SCENE_VERBS | word_set("""
    add arrange attach bake bark become bite boil break bring build burn buy calculate call celebrate change check
    clean close collect communicate commute compose compute connect consider control cool count create dig dispose do
    draw dry eliminate enjoy entertain feel fight find fold gain gather generate get give go guard haul hear heat hide
    hunt illuminate indicate invent keep know learn leave listen live mark measure meet mix operate organize pack pass
    pay pick prepare press prevent print process produce protect provide put raise receive record reduce relax remove
    rinse roast roll save scoop see sell send set shield smell speak spread stay steer stir store study teach tell
    toast transport turn view visit wake wash win wrap write
""")


@cache
def _participles() -> frozenset[str]:
    return frozenset(form for verb in _ACTIONS for form in past_participles(verb))


def is_person(name: str) -> bool:
    return entity_key(name).rpartition(" ")[2] in _PEOPLE


def is_action(phrase: str, presumed: bool = False) -> bool:
    """Whether a phrase starts with a plain verb, as in "used to *cut bread*" but not "used for *cutting*".

    Where a verb is `presumed`, any word counts that does not look like a noun or a participle.
    """
    words = phrase.lower().split()
    if words[0] in _ACTIONS or not presumed:
        return words[0] in _ACTIONS
    if words[0] in _UNCOUNTED or words[0] in _DETERMINERS or words[0] in _participles() or is_plural(words[0]):
        return False
    return not (
        re.search(r"(?:ing|[^e]ed|al|age)$", words[0]) or re.search(r"(?:ion|ment|ship|ty)$", " ".join(words[:2]))
    )


@lru_cache(maxsize=2**14)
def _head(name: str) -> str:
    """The noun that a phrase is about: "slice" in "slice of pizza"."""
    words = name.lower().split() or [""]
    return words[next((place for place, word in enumerate(words[1:]) if word in PREPOSITIONS), -1)]


def is_plural(name: str) -> bool:
    head = _head(name)
    return singular(head) != head


@lru_cache(maxsize=2**14)
def definite(name: str) -> str:
    return name if name.lower().partition(" ")[0] in ("a", "an", "the") else f"the {name}"


@lru_cache(maxsize=2**14)
def indefinite(name: str) -> str:
    head, lowered = _head(name), name.lower()
    is_activity = head.endswith("ing") and head not in (
        "building",
        "ceiling",
        "king",
        "ring",
        "string",
        "thing",
        "wing",
    )
    uncounted = is_activity or head in _UNCOUNTED or head in _PLACE_NAMES or is_plural(name)
    if uncounted or lowered.partition(" ")[0] in _DETERMINERS or not name[0].isalpha():
        return name
    if head in ("sky", "sea", "ground", "countryside", "world"):
        return definite(name)
    return with_article(name)


def preposition_for(place: str) -> str:
    head = singular(_head(place))
    return "on" if head in _SURFACES else "at" if head in _VENUES else "in"

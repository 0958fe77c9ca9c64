"""Keys under which differently worded entities and relations meet. People see the wording, never the key."""

import re
from functools import lru_cache

from hf_vqa.text.normalisation import lenient_answer
from hf_vqa.text.verbs import VERB_OF_FORM

# The first name of each line stands for the others.
_SYNONYMS = """
    airplane, plane, aeroplane, aircraft
    backpack, rucksack, knapsack
    bathtub, bath tub
    bicycle, bike
    car, automobile, motorcar
    child, kid
    couch, sofa, settee
    donut, doughnut
    faucet, water tap
    fire hydrant, hydrant
    hair dryer, hair drier, hairdryer, blow dryer
    handbag, purse
    hot dog, hotdog
    laptop, laptop computer, notebook computer
    microwave, microwave oven
    motorcycle, motorbike
    pants, trousers
    phone, telephone, cell phone, cellphone, mobile phone, smartphone
    photo, photograph
    potted plant, houseplant, house plant, pot plant
    refrigerator, fridge
    remote control, remote
    skateboard, skate board
    ball, sports ball
    surfboard, surf board
    table, dining table, dinner table
    taxi, cab, taxicab
    teddy bear, teddy
    television, tv, television set, tv set, telly
    tennis racket, tennis racquet
    tie, necktie
    toothbrush, tooth brush
    traffic light, stoplight, stop light, traffic signal
    trash can, garbage can, trashcan, dustbin, rubbish bin, trash bin
    truck, lorry
    wine glass, wineglass
"""
_ENTITY_ALIASES = {
    lenient_answer(name): lenient_answer(names[0])
    for names in (line.strip().split(", ") for line in _SYNONYMS.strip().splitlines())
    for name in names
}
# Plurals that name something other than their singular does.
_PLURAL_ONLY = re.compile(r"(?:the |a pair of )?(glasses|shorts|goods|arms|spectacles)")
# What lenient matching would drop, though it tells names apart: "vitamin A", "C++", "-5".
_TELLING_END = re.compile(r"(?<= )a$|\++$|^-(?=\d)")

_RELATION_ALIASES = {
    alias: relation
    for relation, aliases in {
        "atlocation": "locatedat locatedin foundin foundat location",
        "attachto": "attachedto",
        "belongsto": "belongto category",
        "capableof": "can ableto",
        "createdby": "madeby",
        "desires": "desire want wants",
        "hasa": "has have hasan havea",
        "hasproperty": "property",
        "infrontof": "inthefrontof",
        "isa": "isan kindof typeof",
        "lookat": "look",
        "madeof": "madefrom madeoutof",
        "ontopof": "onthetopof",
        "parknextto": "parknext parkednextto",
        "parkon": "parkedon",
        "totheleftof": "leftof ontheleftof",
        "totherightof": "rightof ontherightof",
        "usedfor": "usefor usedto",
    }.items()
    for alias in aliases.split()
}
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_LEADING_BE = re.compile(r"^(?:is|are) (?!an?$)(?:an? )?")


@lru_cache(maxsize=2**18)
def entity_key(text: str) -> str:
    """One key for "bikes", "a bicycle" and "Bicycle"."""
    lowered = text.strip().lower()
    if plural := _PLURAL_ONLY.fullmatch(lowered):
        return plural.group(1)
    key = lenient_answer(lowered) + "".join(_TELLING_END.findall(lowered))
    return _ENTITY_ALIASES.get(key, key) or lowered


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
    return _RELATION_ALIASES.get(key, key)

"""The verbs that scene graphs use as relations, so that "wears", "wearing" and "wear" can be one relation."""

from typing import NamedTuple


class Verb(NamedTuple):
    plain: str
    third_person: str
    progressive: str


_REGULAR = """
    approach block board brush carry catch chase chew climb contain cook cover cross decorate display drink drive eat
    enter face feed fill float fly follow graze hang help hold jump kick kiss lay lead lean lick lift look make move
    open overlook park play point pour pull push reach read reflect rest ride say serve show skate skateboard ski sleep
    slice smile sniff snowboard stand support surf surround swing take talk throw touch tow travel type use wait walk
    watch wear work grow
"""
_DOUBLING = "cut drag grab grip hit hug pet run sit swim"


def _conjugated(plain: str) -> Verb:
    if plain.endswith(("ch", "sh", "ss")):
        return Verb(plain, plain + "es", plain + "ing")
    if plain.endswith("y") and plain[-2] not in "aeiou":
        return Verb(plain, plain[:-1] + "ies", plain + "ing")
    return Verb(plain, plain + "s", plain.removesuffix("e") + "ing")


_VERBS = [
    *map(_conjugated, _REGULAR.split()),
    *(Verb(plain, plain + "s", plain + plain[-1] + "ing") for plain in _DOUBLING.split()),
    Verb("lie", "lies", "lying"),
    Verb("have", "has", "having"),
]
VERB_OF_FORM = {form: verb for verb in _VERBS for form in verb}

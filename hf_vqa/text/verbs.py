"""The verbs that scene graphs use as relations, so that "wears", "wearing" and "wear" can be one relation."""

from typing import NamedTuple


class Verb(NamedTuple):
    plain: str
    third_person: str
    progressive: str


_REGULAR = """
    approach block board brush carry catch chase chew climb contain cook cover cross decorate display drink drive eat
    enter face feed fill float fly follow graze grow hang help hold jump kick kiss lay lead lean lick lift look make
    move open overlook park play point pour pull push reach read reflect rest ride say serve show skate skateboard ski
    sleep slice smile sniff snowboard stand support surf surround swing take talk throw touch tow travel type use wait
    walk watch wear work
"""
_DOUBLING = "cut drag grab grip hit hug pet run sit swim"
_IRREGULAR = {
    **{plain: Verb(plain, plain + "s", plain + plain[-1] + "ing") for plain in _DOUBLING.split()},
    "lie": Verb("lie", "lies", "lying"),
    "have": Verb("have", "has", "having"),
}


def conjugated(plain: str) -> Verb:
    if plain in _IRREGULAR:
        return _IRREGULAR[plain]
    if plain.endswith(("ch", "sh", "ss", "x", "o")):
        return Verb(plain, plain + "es", plain + "ing")
    if plain.endswith("y") and not plain.endswith(("ay", "ey", "oy", "uy")):
        return Verb(plain, plain[:-1] + "ies", plain + "ing")
    return Verb(plain, plain + "s", plain.removesuffix("e") + "ing")


VERB_OF_FORM = {form: verb for verb in map(conjugated, [*_REGULAR.split(), *_IRREGULAR]) for form in verb}

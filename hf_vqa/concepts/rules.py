"""Cheap rules that find an answer's group from its spelling, with no model."""

import re
from collections import Counter, defaultdict

from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace
from hf_vqa.text.normalisation import lenient_answer

_NUMERAL = r"[-+]?(?:\d[\d,]*(?:[./]\d+)?|\.\d+)"
_NUMBER_WORD = (
    "(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million|dozen)"
)
_NUMBER = rf"(?:(?:about|around|over|at least) )?(?:{_NUMERAL}|{_NUMBER_WORD}(?:[ -]{_NUMBER_WORD})*)"
_UNIT = "inch|inches|in|foot|feet|ft|yard|mile|meter|metre|[ckm]?m|pound|lb|ounce|oz|k?g|ton|gallon|m?l|mph|degree|%"
# The first pattern that fits the whole answer names its curated group.
_PATTERNS = {
    "clock time": re.compile(rf"\d\d?(?::\d\d){{1,2}}(?: ?[ap]\.?m)?|{_NUMBER} ?(?:[ap]\.?m|o'clock)"),
    "date": re.compile(r"(?:19|20)\d\d|\d{2,4}'?s|\d{1,4}[-/]\d\d?[-/]\d{1,4}"),
    "number": re.compile(rf"{_NUMBER}(?:\+| or more)?"),
    "rank": re.compile(r"\d+(?:st|nd|rd|th)"),
    "price": re.compile(rf"[$€£] ?{_NUMERAL}|{_NUMBER} (?:dollar|cent|euro)s?"),
    "duration": re.compile(rf"{_NUMBER} ?(?:second|minute|min|hour|day|week|month|year)s?(?: old| ago)?"),
    "measurement": re.compile(rf"{_NUMBER} ?(?:{_UNIT})s?"),
}
_PLACE_WORDS = "on|in|at|under|above|below|behind|beside|near|by|next to|between|inside|against|around|across"
_OPENINGS = {
    "location": re.compile(rf"(?:{_PLACE_WORDS}) "),
    "purpose": re.compile("(?:to|for|because) "),
    "no answer": re.compile("(?:no|not|can't|cannot|don't) "),
    "toy": re.compile("toy "),
}
# What follows one of these only adds to the first thing named: "table, chair", "bottle of oil", "man on horse".
_ADDITION = re.compile(rf", |(?<=[a-z])/| (?:and|&|or|of|with|for|to|from|{_PLACE_WORDS}) ")
_VERB_GROUPS = {"activity", "posture", "gesture", "sports move", "travel action"}
# These open the name of a thing ("cutting mat") more often than an action ("riding camel").
_NOUN_MODIFIERS = {"baking", "cleaning", "cooking", "cutting", "drying", "parking", "serving", "shopping", "washing"}


class SpellingRules:
    """Places new answers beside the concepts of `known` that they resemble.

    >>> SpellingRules(LabelSpace({"animal": ["cat", "dog"]})).group_of("brown dogs")
    'animal'
    """

    def __init__(self, known: LabelSpace) -> None:
        self.group_of_key: dict[str, str] = {}
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        for concept in known.concepts:
            groups, key = known.groups_of(concept), lenient_answer(concept)
            if YES_NO_GROUP in groups:
                continue
            self.group_of_key[concept] = groups[0]
            self.group_of_key.setdefault(key, groups[0])
            # A last word's sense is voted on by the word alone and by its compounds: "wall light" is no brightness.
            if " " not in concept:
                votes[concept].update([groups[0], *groups, *groups])
            elif groups[0] not in _OPENINGS:
                votes[key.rpartition(" ")[2]][groups[0]] += 1
        self.group_of_head = {
            head: count.most_common(1)[0][0]
            for head, count in votes.items()
            if len(head) > 2 and head.isalpha() and count.total() > 1
        }

    def group_of(self, answer: str) -> str | None:
        """The group of a canonical answer, or None where spelling does not tell."""
        if answer in self.group_of_key:
            return self.group_of_key[answer]
        for group, pattern in _PATTERNS.items():
            if pattern.fullmatch(answer):
                return group
        if same_word := self.group_of_key.get(lenient_answer(answer)):
            return same_word
        for group, opening in _OPENINGS.items():
            if opening.match(answer):
                return group
        parts = _ADDITION.split(answer)
        if len(parts) == 1:
            return self._group_of_phrase(answer)
        return next(filter(None, map(self.group_of, parts)), None)

    def _group_of_phrase(self, phrase: str) -> str | None:
        words = lenient_answer(phrase).split()
        if len(words) < 2:
            return None
        first = words[0]
        if first.endswith("ing") and first not in _NOUN_MODIFIERS and self.group_of_key.get(first) in _VERB_GROUPS:
            return self.group_of_key[first]
        return self.group_of_key.get(" ".join(words[-2:])) or self.group_of_head.get(words[-1])

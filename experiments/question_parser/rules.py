"""Labels real questions by rule, for the parser to learn from. A question that the rules are unsure of is left out."""

import re

from lexicon import VISIBLE_FILES, is_a
from phrases import BE, DO, NounPhrase, Tagged

COUNT = re.compile(
    r"(about |approximately )?(how many|what (is the )?number of(?! th)|what is the total (number|amount) of)( of)?\b"
)
EXISTS = re.compile(
    r"(is|are) there\b|(do|can) (you|we) see\b|are any (?!of)|does (this|the) (picture|photo|image) (contain|have)"
)
IS_SHOWN = re.compile(
    r"(is|are|can) (?!(this|that|it|these|they|all) ).* (visible|shown|pictured|present|be seen|"
    r"in (this|the) (picture|photo|image|scene))$"
)
SIDES = re.compile(r"\b(left|right)\b|\b(which|what) (side|part)|\bthe (top|bottom)\b")
DESCRIBING = re.compile(
    r"\b(doing|do|made|make|makes|say|says|said|read|written|printed|used|for|mean|means|represent|advertis\w+|"
    r"indicate|like|feeling|thinking|happen\w*|going|trying|about|performing|celebrat\w+|owns|built|designed|sponsor\w*|manufactur\w+|"
    r"took|taking th\w+|winning|special|unusual|wrong|different|playing$)\b"
)
SUPPOSING = re.compile(r"\b(would|could|might|if|should|can|will|not|why|usually|typically|need|you|for)\b")


def label(question: Tagged) -> str | None:
    """The question as a line that `Labelled.read` takes."""
    if re.search(r"[\[\]<>]", question.text) or question.length < 1:
        return None
    alternatives = []
    if opening := COUNT.match(question.text):
        heading = _sought(question, "count", len(opening[0].split()))
    elif opening := EXISTS.match(question.text):
        heading = _sought(question, "exists", len(opening[0].split()))
    elif IS_SHOWN.match(question.text) and question.phrases and _is_all_filler(question, question.phrases[:1], 0):
        heading = _sought(question, "exists", 1)
    elif SIDES.search(question.text) and (
        question.word(0) in BE or re.search(r"\bor\b|(which|what) side", question.text)
    ):
        heading = None  # the templates teach these, which turn on how phrases attach
    elif "or" in question.words and not question.text.endswith("or not"):
        alternatives = question.alternatives()
        heading = "either_or" if alternatives else None
        inside = [p for p in question.phrases if any(start < p.end and p.start < end for start, end in alternatives)]
        _mark_premises([phrase for phrase in question.phrases if phrase not in inside], question)
        for phrase in inside:
            phrase.role = "P" if phrase.is_definite and phrase.is_thing else ""
    elif question.word(0) in (*BE, *DO, "has", "have"):
        heading = _yes_or_no(question)
    elif question.word(0) not in ("name", "identify"):
        heading = _open(question)
    else:
        heading = None
    return heading and f"{heading}: {question.marked(alternatives)}"


def _is_all_filler(question: Tagged, targets: list[NounPhrase], start: int) -> bool:
    named = {at for phrase in targets for at in range(phrase.noun, phrase.end)}
    return all(at in named or is_a(question.word(at), "filler", "picture") or question.word(at) in ("an", "some")
               for at in range(start, question.length))  # fmt: skip


def _sought(question: Tagged, kind: str, start: int) -> str | None:
    phrases = [phrase for phrase in question.phrases if phrase.end > start]
    if not phrases or any(tag[:2] in ("VB", "IN", "PR") for tag in question.tags[start : phrases[0].start]):
        return None
    if question.tag(phrases[0].end) == "POS" or phrases[0].head in ("lot", "lots"):
        return None
    targets = phrases[:1]
    for phrase in phrases[1:]:
        between = set(question.words[targets[-1].end : phrase.start]) - {"a", "an", "any"}
        if between and between <= {"or", "and", ","}:
            targets.append(phrase)
    for phrase in phrases[len(targets) :]:
        phrase.role = "P" if phrase.is_thing and phrase.is_definite else ""
    head = targets[0].head
    is_supposed = kind == "count" and re.search(r"\b(would|could|will|fit|can (?!you|be|we))", question.text)
    if (kind == "count" and is_a(head, "unit") and "parking" not in question.words) or is_supposed:
        return f"{kind} not_a_thing"
    if head in ("anyone", "someone", "anybody"):
        return None
    is_countable = is_a(head, "partitive", "generic", "picture", "place", "mark")
    if not (
        targets[0].is_thing or is_countable or question.lexicon.file_of(head) in (None, *VISIBLE_FILES)
    ) or head.endswith("thing"):
        return f"{kind} not_a_thing"
    for phrase in targets:
        phrase.role = "T"
    is_plain = _is_all_filler(question, targets, start) and not is_a(head, "generic")
    is_plain &= not re.search(r"\b(pairs|bunches|rows|sets|stacks|piles|groups)\b", question.text)
    needs_all = len(targets) > 1 and "and" in question.words[targets[0].end : targets[-1].start]
    return f"{kind} {'plain' if is_plain else 'restricted'}{' all' * needs_all}"


def _mark_premises(phrases: list[NounPhrase], question: Tagged, takes_indefinite: bool = False) -> bool:
    """The subject is the first premise that does not own the next. Returns whether there is one."""
    premises = [
        phrase
        for phrase in phrases
        if phrase.is_thing and not phrase.role and (phrase.is_definite or takes_indefinite)
        if not _is_material(phrase, question)
    ]
    for phrase in premises:
        phrase.role = "P"
    for phrase in premises:
        if question.tag(phrase.end) != "POS" or not any(other.start == phrase.end + 1 for other in premises):
            phrase.role = "S"
            return True
    return False


def _is_material(phrase: NounPhrase, question: Tagged) -> bool:
    return is_a(phrase.head, "material") and not phrase.is_definite and phrase.head != "glasses"


def _has_pronoun(question: Tagged) -> bool:
    return any(is_a(word, "pronoun", "generic") for word in question.words)


def _yes_or_no(question: Tagged) -> str:
    phrases = question.phrases
    if phrases and phrases[0].start == 1 and phrases[0].is_thing:
        phrases[0].is_definite = True  # "Is man smiling?"
    has_subject = _mark_premises(phrases, question)
    for phrase in phrases:
        if phrase.is_thing and not phrase.role and not _is_material(phrase, question):
            phrase.role = "" if re.search(r"\b(you|for|if)\b", question.text) else "T"
    is_of_scene = phrases and phrases[0].start < 4 and is_a(phrases[0].head, "picture", "place", "occasion")
    if is_of_scene and not _has_pronoun(question):
        return "scene"
    return "attribute" if has_subject or _has_pronoun(question) or any(p.role for p in phrases) else "scene"


def _asked_phrase(question: Tagged) -> tuple[NounPhrase | None, bool]:
    """The noun of "What animal", "What kind of animal" or "What is the animal", and whether its kind is asked."""
    opening = re.match(
        r"(\w+ )?(what|which)( (is|are|'s) (the|this|that|these|those))?"
        r"(?P<kind> (kinds?|types?|sorts?|name) of( (the|this|that|these))?)?( of (the|these))?",
        question.text,
    )
    start = len(opening[0].split()) if opening else -1
    phrase = next((phrase for phrase in question.phrases if phrase.start == start), None)
    if phrase and opening and opening[3] and not opening["kind"]:
        if question.tag(phrase.end) == "POS":
            owned = next((p for p in question.phrases if p.start == phrase.end + 1 and not p.is_thing), None)
            return owned, False
        rest = re.sub(r"\b(that|who|which) (\w+ )*?(is|are) \w+|\b(called|shown|pictured)", "", question.text)
        has_gap = question.tag(question.length - 1) in ("IN", "RP", "TO") or any(
            tag == "VBG" and word in rest.split() for word, tag in zip(question.words, question.tags, strict=True)
        )
        if has_gap and (phrase.is_thing or is_a(phrase.head, "generic")):
            return None, False
    return phrase, bool(opening and opening["kind"])


def _open(question: Tagged) -> str | None:
    asked, asks_kind = _asked_phrase(question)
    takes_indefinite = not SUPPOSING.search(question.text)
    is_category = asked and is_a(asked.head, "category", "generic")
    is_chosen = asked and asked.is_thing and not asks_kind and question.word(asked.start - 1) in ("what", "which")
    if asked and (is_category or is_chosen):
        asked.role = "T" if asked.is_thing else ""
        _mark_premises(question.phrases, question, takes_indefinite)
        return "object"
    if asked and asked.is_thing:
        asked.is_definite = True
    has_subject = _mark_premises(question.phrases, question, takes_indefinite)
    is_of_thing = has_subject or _has_pronoun(question)
    if asked:
        if is_a(asked.head, "place", "picture") or re.search(r"\b(weather|season|time of|holiday)\b", question.text):
            return "object" if question.text.endswith(" of") else "scene"
        return "attribute" if is_of_thing or is_a(asked.head, "looks") else "scene"
    if re.search(r"\b(taken|weather)\b", question.text):
        return "scene"
    if {"what", "who", "which"} & set(question.words) and not DESCRIBING.search(question.text):
        return "object"
    if question.tag(0).startswith("W") or is_of_thing:
        return "attribute" if is_of_thing else "scene"
    return None

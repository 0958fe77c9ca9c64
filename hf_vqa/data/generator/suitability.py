"""Which facts make fit questions. The others stay in the knowledge base, where they still count as answers."""

import re

from hf_vqa.data.generator.english import PREPOSITIONS, is_action, is_person, word_set
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.knowledge_base import fact_key

MAX_WORDS = 5

_OFFENSIVE = re.compile(
    r"""\b(?:
        \w*(?:fuck|shit)\w*
        | (?:amputat|bitch|defecat|erotic|homosex|idiot|kill|masturbat|molest|murder|nigg|orgasm|poop|porn|prostitut
            |racis|retard|sex|slaughter|slut|suicid|terroris|tortur|urinat|vomit|whore)\w*
        | (?:alien|anal|anus|arab|arse|ass|asshole|barf|bastard|beggar|boob|breast|butt|cock|condom|corpse|crap|cripple
            |cunt|damn|dead|death|dick|die|dildo|drunk|dumb|evil|fag|faggot|fart|fece|gay|genital|gypsy|hooker|horny
            |jerk|jew|lesbian|lust|midget|moron|muslim|naked|nazi|negro|nipple|nude|pee|penis|piss|pussy|queer|rape
            |rapist|semen|slave|sperm|stupid|testicle|tit|turd|ugly|vagina|virgin|wank)(?:e?s|ed)?
        | make\ love | (?:asian|black|chinese|fat|mexican|white)\ (?:man|men|people|person|woman|women)
    )\b""",
    re.VERBOSE | re.IGNORECASE,
)
# ConceptNet's sentence fragments lean on words that mean nothing inside another sentence.
_FRAGMENT_WORDS = word_set("""
    also always anymore anything as be because but commonly either generally he her him his i if it its itself me my
    not often oneself our she somebody someone something sometimes than that their them themselves these they this
    those us usually very we what when where which while who you your yourself
""")
# Relations between words or between events, which say nothing about a thing in a photo.
_UNSEEN_RELATIONS = word_set("""
    antonym causesdesire derivedfrom distinctfrom entails etymologicallyderivedfrom etymologicallyrelatedto formof
    hascontext hasfirstsubevent haslastsubevent hasprerequisite hassubevent inheritsfrom mannerof motivatedbygoal
    synonym
""")
# Anything at all may fail to fly, so a negative fact singles nothing out.
_NEGATIVE = re.compile(r"not(?:capableof|desires|hasa|hasproperty|isa|madeof|usedfor)")
_JUDGING_RELATIONS = word_set("definedas hasproperty isa receivesaction usedfor")


def is_offensive(fact: Fact) -> bool:
    """A word list's verdict. It errs towards caution, and it cannot catch everything."""
    return bool(_OFFENSIVE.search(" | ".join(fact)))


def is_suitable(fact: Fact) -> bool:
    subject, relation, object_ = fact_key(fact)
    if relation in _UNSEEN_RELATIONS or _NEGATIVE.fullmatch(relation):
        return False
    if relation in _JUDGING_RELATIONS and any(is_person(word) for word in (fact.subject, fact.object)):
        return False
    gives_itself_away = f" {subject} " in f" {object_} " or f" {object_} " in f" {subject} "
    # ConceptNet holds misfiled sentences, such as "car IsA go downhill".
    if relation in ("isa", "hasproperty") and " " in object_ and is_action(fact.object):
        return False
    return not gives_itself_away and _is_name(fact.subject) and _is_name(fact.object) and not is_offensive(fact)


def _is_name(text: str) -> bool:
    words = text.lower().split()
    if len(text.strip()) < 2 or len(words) > MAX_WORDS or words[0] in PREPOSITIONS:
        return False
    if any(mark in text for mark in '\\"?'):
        return False
    return _FRAGMENT_WORDS.isdisjoint(words) and words[-1] not in ("and", "or", "of", "to")

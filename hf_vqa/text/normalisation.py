"""The three forms under which answers are compared: official, canonical and lenient.

Answers repeat heavily, so each form is cached. The caches are bounded, which keeps memory flat.
"""

import re
import unicodedata
from functools import lru_cache

CACHED_ANSWERS = 2**17

_MARKS = frozenset(';/[]"{}()=+\\_-><@`,?!')
_DIGIT_COMMA_DIGIT = re.compile(r"[0-9],[0-9]")
_PERIOD = re.compile(r"\.(?![0-9])")
_DELETED_PERIODS = 32  # the official tool passes re.UNICODE where a count belongs
_ARTICLES = frozenset({"a", "an", "the"})
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMERALS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS)}
NUMERAL_OF = {"none": "0", **_NUMERALS}
_CONTRACTIONS = """
    'ow's'at 'twas ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't
    haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't mightn't've must've
    mustn't needn't not've o'clock oughtn't shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll
    somebody's someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd
    there'd've there're there's they'd they'd've they'll they're they've wasn't we'd've we've weren't what'll what're
    what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't
    would've wouldn't wouldn't've y'all y'all'd've y'all'll you'd you'd've you'll you're you've
"""
_OFFICIAL_SPELLINGS = {
    **{
        form[:position] + form[position + 1 :]: form
        for form in _CONTRACTIONS.split()
        for position, character in enumerate(form)
        if character == "'"
    },
    "somebody'd": "somebodyd",  # the official table has this one entry backwards
    **NUMERAL_OF,
}

_LIST_COMMA = re.compile(r" ?(?:(?<![0-9]),|,(?![0-9])) ?")  # any comma but the one in 1,000
_WORD_BREAK = re.compile(r'[\s_"()]+|(?<=\w)-')  # a leading hyphen is a minus sign


def trim_answer(text: str) -> str:
    """The official scorer's first step, and its only one where the references all agree."""
    return text.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(CACHED_ANSWERS)
def normalise_answer(text: str) -> str:
    """The official VQA normalisation (revision of March 2021), with its quirks: `None` gives `0`."""
    text = trimmed = trim_answer(text)
    for mark in _MARKS.intersection(trimmed):
        deleted = f"{mark} " in trimmed or f" {mark}" in trimmed or _DIGIT_COMMA_DIGIT.search(trimmed)
        text = text.replace(mark, "" if deleted else " ")
    if "." in text:
        text = _PERIOD.sub("", text, count=_DELETED_PERIODS)
    return " ".join([_OFFICIAL_SPELLINGS.get(word, word) for word in text.lower().split() if word not in _ARTICLES])


@lru_cache(CACHED_ANSWERS)
def canonical_answer(text: str) -> str:
    """The readable form under which training merges `Yes`, `yes.` and ` yes`.

    Only case, spacing, curly apostrophes and closing punctuation change, so `none`, `007`, `1.0` and `t-shirt` stay.
    """
    text = unicodedata.normalize("NFC", text.lower()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = " ".join(text.split())
    if "," in text:
        text = " ".join(_LIST_COMMA.sub(", ", text).split())
    return text.rstrip(".!?, ") or text


@lru_cache(CACHED_ANSWERS)
def lenient_answer(text: str) -> str:
    """A key that also ignores articles, plurals, hyphens, underscores, number words and the order of a list."""
    return ", ".join(sorted(map(_lenient_phrase, canonical_answer(text).split(", "))))


def _lenient_phrase(phrase: str) -> str:
    from hf_vqa.text.inflection import singular  # an export has the other forms, and lacks this module

    words = _WORD_BREAK.sub(" ", phrase).split()
    # An answer such as the letter "a" must not become empty.
    return " ".join([_NUMERALS.get(word) or singular(word) for word in words if word not in _ARTICLES]) or phrase

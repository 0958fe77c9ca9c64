"""Credit for a short answer that is given as a sentence: "The circle is red." for `red`.

Looking for the reference anywhere in the text would reward a model for listing every option. So the sentence must be
one clause that neither denies nor hedges, and the reference must be a whole phrase of it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from hf_vqa.scoring.vqa import vote_score
from hf_vqa.text.normalisation import CACHED_ANSWERS, canonical_answer, lenient_answer

_TOKEN = re.compile(r"(?<!\w)-?\d+(?:[.,:/]\d+)*(?!\w)|[^\W_]+(?:'\w+)?|[,;/|&.!?]")
_LINE_BREAK = re.compile(r"\s*\n\s*")
_OPPOSITE = {"yes": "no", "no": "yes"}
_YES_OR_NO = re.compile(r"\W*(yes|no)\W*[,.;:!]", re.IGNORECASE)


@lru_cache(CACHED_ANSWERS)
def _tokens(text: str) -> tuple[str, ...]:
    """Words in lenient form, without articles, and the marks between clauses."""
    found = _TOKEN.findall(canonical_answer(_LINE_BREAK.sub(";", text.strip())))
    return tuple(lenient_answer(token) for token in found if token not in ("a", "an", "the"))


# What joins clauses or options, and what denies.
_SPOILERS = {*",;/|&.!?", *_tokens("and or but nor either neither not no never cannot without")}
# What may stand beside a whole phrase. Any other word changes it: a "hot dog" is no dog.
_FUNCTION_WORDS = {
    *_tokens("is are was were be has have appears looks seems shows see answer it it's that's there there's they're"),
    *_tokens("this that these those his her its their my your some here"),
    *_tokens("of in on at to by with from for as like near under behind"),
}


def states(sentence: str, reference: str, question: str = "") -> bool:
    """Whether the sentence gives the reference, and nothing else, as its answer.

    >>> states("The circle is red.", "red"), states("It is red or blue.", "red")
    (True, False)
    """
    said, wanted = _tokens(sentence), _tokens(reference)
    if len(wanted) == 1 and wanted[0] in _OPPOSITE:
        if _OPPOSITE[wanted[0]] in said:
            return False
        if _YES_OR_NO.match(sentence):
            return said[:1] == wanted
        if said[-1:] != wanted:  # "The answer is no" answers, and "No one knows" does not
            return False
    start = next((at for at in range(len(said)) if said[at : at + len(wanted)] == wanted), None)
    if not wanted or start is None:
        return False
    before, after, asked = said[:start], said[start + len(wanted) :], _tokens(question)
    spoilers = _SPOILERS | (_options(asked) - {*wanted})
    if any(word in spoilers or word.endswith("n't") for word in before + after):
        return False
    return all(word in _FUNCTION_WORDS or word in asked for word in before[-1:] + after[:1])


def _options(question: Sequence[str]) -> set[str]:
    """The words on each side of "or": "left" and "right" in "Is it on the left or on the right?"."""
    words = [word for word in question if word not in _FUNCTION_WORDS and word != ","]
    return {word for at in range(1, len(words)) if words[at] == "or" for word in words[at - 1 : at + 2]}


def sentence_score(prediction: str, references: Sequence[str], question: str = "") -> float:
    """The vote score of the commonest reference that the prediction states, from 0 to 1."""
    if len(prediction.split(maxsplit=1)) < 2:
        return 0.0
    votes = Counter(lenient_answer(reference) for reference in references if states(prediction, reference, question))
    return vote_score(max(votes.values(), default=0), len(references))

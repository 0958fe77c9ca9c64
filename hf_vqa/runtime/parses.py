"""From the question parser's logits to phrases in the user's own spelling."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hf_vqa.runtime.logits import softmax
from hf_vqa.runtime.question_kinds import Alternative, Kind, Role, Scope, Side


@dataclass(frozen=True)
class Phrase:
    """`text` is `question[start:end]`, such as "fire hydrant". `described` has its adjectives: "red fire hydrant"."""

    text: str
    start: int
    end: int
    probability: float
    described: str


@dataclass(frozen=True)
class Parse:
    """What a question asks, and of which things. Any phrase may be missing: "What is he doing?" names nothing.

    Attributes:
        kind: The likeliest kind. It is `EITHER_OR` only with two alternatives or more.
        probability: That of the kind.
        premises: The visible things that the question takes for granted, with the subject first.
        subject: The premise that the question is about.
        reference: In a `SIDE` question, the premise that the subject is compared with. None means the photo.
        targets: The things asked for: those counted or sought, "hat" in "Is he wearing a hat?", and the answer's
            class in an `OBJECT` question such as "What animal is this?".
        alternatives: Two or more answers that an `EITHER_OR` or `SIDE` question offers, or else none.
        scope: Of a `COUNT` or `EXISTS` question.
        needs_all: Whether an `EXISTS` question asks for all its targets, and not for any one.
        side: What a `SIDE` question asks.
    """

    kind: Kind
    probability: float
    premises: tuple[Phrase, ...] = ()
    subject: Phrase | None = None
    reference: Phrase | None = None
    targets: tuple[Phrase, ...] = ()
    alternatives: tuple[Phrase, ...] = ()
    scope: Scope | None = None
    needs_all: bool = False
    side: Side | None = None


class _Word(NamedTuple):
    start: int
    end: int
    roles: np.ndarray  # (roles,) probabilities
    alternative: np.ndarray  # (3,) probabilities


def decode_parses(
    questions: Sequence[str], offsets: Sequence[Sequence[Sequence[int]]], outputs: Sequence[np.ndarray]
) -> list[Parse]:
    """`offsets` are each question's tokens' spans, where special tokens span nothing. `outputs` are the parser's."""
    return [_parse(*row) for row in zip(questions, offsets, *map(softmax, outputs), strict=True)]


def _parse(question: str, offsets: Sequence[Sequence[int]], *probabilities: np.ndarray) -> Parse:
    kinds, scopes, sides, needs_all, roles, alternative = probabilities
    words = _whole_words(question, offsets, roles, alternative)
    alternatives = _alternatives(question, words)
    kind = next(Kind(at) for at in np.argsort(-kinds) if alternatives or at != Kind.EITHER_OR)
    if kind is Kind.UNRELATED:
        return Parse(kind, float(kinds[kind]))
    things = _things(question, words)
    subject, reference = (
        max(things[role], key=lambda phrase: phrase.probability, default=None)
        for role in (Role.SUBJECT, Role.REFERENCE)
    )
    premises = [*things[Role.SUBJECT], *things[Role.REFERENCE], *things[Role.PREMISE]]
    has_scope = kind in (Kind.COUNT, Kind.EXISTS)
    return Parse(
        kind,
        float(kinds[kind]),
        premises=tuple(sorted(premises, key=lambda phrase: (phrase is not subject, phrase.start))),
        subject=subject,
        reference=reference if kind is Kind.SIDE else None,
        targets=tuple(things[Role.TARGET]),
        alternatives=alternatives if kind in (Kind.EITHER_OR, Kind.SIDE) else (),
        scope=Scope(int(scopes.argmax())) if has_scope else None,
        needs_all=kind is Kind.EXISTS and bool(needs_all.argmax()),
        side=Side(int(sides.argmax())) if kind is Kind.SIDE else None,
    )


def _whole_words(
    question: str, offsets: Sequence[Sequence[int]], roles: np.ndarray, alternative: np.ndarray
) -> list[_Word]:
    """A word's pieces are tagged together, so that no phrase starts or ends inside a word."""
    words: list[list[int]] = []
    for at, (start, end) in enumerate(offsets):
        if words and offsets[words[-1][-1]][1] == start < end and question[start - 1 : start + 1].isalnum():
            words[-1].append(at)
        elif start < end:
            words.append([at])
    return [_Word(offsets[at[0]][0], offsets[at[-1]][1], roles[at].mean(0), alternative[at[0]]) for at in words]


def _things(question: str, words: list[_Word]) -> dict[Role, list[Phrase]]:
    things: dict[Role, list[Phrase]] = {role: [] for role in Role}
    modifier_start = None
    for role, group in groupby(words, key=lambda word: Role(int(word.roles.argmax()))):
        run = list(group)
        start, end = run[0].start, run[-1].end
        probability = float(min(word.roles[role] for word in run))
        described = question[start if modifier_start is None else modifier_start : end]
        things[role].append(Phrase(question[start:end], start, end, probability, described))
        modifier_start = start if role is Role.MODIFIER else None
    return things


def _alternatives(question: str, words: list[_Word]) -> tuple[Phrase, ...]:
    runs: list[list[_Word]] = []
    previous = Alternative.OUTSIDE
    for word in words:
        tag = Alternative(int(word.alternative.argmax()))
        if tag is Alternative.LATER_WORD and previous is not Alternative.OUTSIDE:
            runs[-1].append(word)
        elif tag is not Alternative.OUTSIDE:
            runs.append([word])
        previous = tag
    phrases = []
    for run in runs:
        text = question[run[0].start : run[-1].end]
        probability = float(min(1 - word.alternative[Alternative.OUTSIDE] for word in run))
        phrases.append(Phrase(text, run[0].start, run[-1].end, probability, text))
    return tuple(phrases) if len(phrases) > 1 else ()

"""What boxes and presence say about a question's answer: counts, whether things exist, and which side they are on."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from hf_vqa.runtime.logits import logit, sigmoid, softmax
from hf_vqa.runtime.looking import QuestionFindings
from hf_vqa.runtime.probing import CANDIDATES, Detection
from hf_vqa.runtime.question_kinds import Kind, Scope, Side
from hf_vqa.runtime.weighing import Vote

NUMBERS = tuple(str(number) for number in range(CANDIDATES + 1))
YES_NO = ("yes", "no")
_SIDES = {Side.LEFT_OR_RIGHT: ("left", "right"), Side.TOP_OR_BOTTOM: ("top", "bottom")}
_LEAST = np.exp(-12.0)  # no vote rules an answer out


class Ballot(NamedTuple):
    """The detector's view of some answers, which `EvidenceWeights.weighed` sets against the decoder's."""

    vote: Vote
    answers: tuple[str, ...]
    scores: ndarray  # (answers,)


def ballot_of(findings: QuestionFindings) -> Ballot | None:
    parse = findings.parse
    if parse.kind is Kind.SIDE:
        return _side(findings)
    targets = [findings.detections[it.text] for it in parse.targets if it.text in findings.detections]
    if not targets or parse.scope is Scope.NOT_A_THING:
        return None
    is_plain = parse.scope is Scope.PLAIN
    if parse.kind is Kind.COUNT and is_plain:  # several things' counts add up
        sums = reduce(np.convolve, [np.exp(target.count_logits) for target in targets], np.eye(len(NUMBERS))[0])
        return Ballot(Vote.COUNT, NUMBERS, np.log(sums[: len(NUMBERS)].clip(_LEAST)))
    there = sigmoid([target.presence for target in targets])
    found = (there.prod() if parse.needs_all else 1 - (1 - there).prod()) * (1 - findings.absence)
    yes, no = np.log(np.maximum([found, 1 - found], _LEAST))
    if parse.kind is Kind.COUNT:
        return Ballot(Vote.SOME, NUMBERS, np.array([no, *[yes] * (len(NUMBERS) - 1)]))
    # That a thing is there says little of whether it is as the question describes it.
    return Ballot(Vote.PRESENT if is_plain else Vote.POSSIBLE, YES_NO, np.array([yes, no if is_plain else 0]))


def _side(findings: QuestionFindings) -> Ballot | None:
    parse = findings.parse
    subject, reference = (it and findings.detections.get(it.text) for it in (parse.subject, parse.reference))
    if not subject or parse.side is None or (parse.reference and not reference):
        return None
    axis = int(parse.side in (Side.TOP, Side.BOTTOM, Side.TOP_OR_BOTTOM))
    places, shares = _centres(subject, axis)
    others, other_shares = _centres(reference, axis) if reference else (np.array([0.5]), np.ones(1))
    lead = shares @ (others - places[:, None]) @ other_shares  # how far to the left, or to the top
    lead = -lead if parse.side in (Side.RIGHT, Side.BOTTOM) else lead
    return Ballot(Vote.SIDE, _SIDES.get(parse.side, YES_NO), np.array([lead, -lead]))


def _centres(detection: Detection, axis: int) -> tuple[ndarray, ndarray]:
    """Each candidate's centre along the axis, and its share of the odds that it is the one meant."""
    shares = softmax(logit(detection.scores, 1e-4))
    return (detection.boxes[:, axis] + detection.boxes[:, axis + 2]) / 2, shares

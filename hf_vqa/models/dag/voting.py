"""What boxes and presence say about a question's answer: counts, whether things exist, and which side they are on."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_vqa.models.dag.detection import CANDIDATES
from hf_vqa.models.dag.evidence import Vote
from hf_vqa.models.dag.looking import QuestionFindings
from hf_vqa.models.dag.parsing import Kind, Scope, Side
from hf_vqa.models.dag.probing import Detection

NUMBERS = tuple(str(number) for number in range(CANDIDATES + 1))
YES_NO = ("yes", "no")
_SIDES = {Side.LEFT_OR_RIGHT: ("left", "right"), Side.TOP_OR_BOTTOM: ("top", "bottom")}
_LEAST = -12.0  # no vote rules an answer out


class Ballot(NamedTuple):
    """The detector's view of some answers, which `Evidence.weighed` sets against the decoder's."""

    vote: Vote
    answers: tuple[str, ...]
    scores: Tensor  # (answers,)


def ballot_of(findings: QuestionFindings) -> Ballot | None:
    parse = findings.parse
    if parse.kind is Kind.SIDE:
        return _side(findings)
    targets = [findings.detections[it.text] for it in parse.targets if it.text in findings.detections]
    if not targets or parse.scope is Scope.NOT_A_THING:
        return None
    is_plain = parse.scope is Scope.PLAIN
    if parse.kind is Kind.COUNT and is_plain:  # several things' counts add up
        sums = reduce(np.convolve, [target.count_logits.exp().numpy() for target in targets], np.eye(len(NUMBERS))[0])
        return Ballot(Vote.COUNT, NUMBERS, torch.tensor(sums[: len(NUMBERS)]).float().log().clamp(min=_LEAST))
    there = torch.tensor([target.presence for target in targets]).sigmoid()
    found = (there.prod() if parse.needs_all else 1 - (1 - there).prod()) * (1 - findings.absence)
    yes, no = torch.stack([found, 1 - found]).log().clamp(min=_LEAST)
    if parse.kind is Kind.COUNT:
        return Ballot(Vote.SOME, NUMBERS, torch.cat([no[None], yes.expand(len(NUMBERS) - 1)]))
    # That a thing is there says little of whether it is as the question describes it.
    return Ballot(Vote.PRESENT if is_plain else Vote.POSSIBLE, YES_NO, torch.stack([yes, no if is_plain else 0 * no]))


def _side(findings: QuestionFindings) -> Ballot | None:
    parse = findings.parse
    subject, reference = (it and findings.detections.get(it.text) for it in (parse.subject, parse.reference))
    if not subject or parse.side is None or (parse.reference and not reference):
        return None
    axis = int(parse.side in (Side.TOP, Side.BOTTOM, Side.TOP_OR_BOTTOM))
    places, shares = _centres(subject, axis)
    others, other_shares = _centres(reference, axis) if reference else (torch.tensor([0.5]), torch.ones(1))
    lead = shares @ (others - places[:, None]) @ other_shares  # how far to the left, or to the top
    lead = -lead if parse.side in (Side.RIGHT, Side.BOTTOM) else lead
    return Ballot(Vote.SIDE, _SIDES.get(parse.side, YES_NO), torch.stack([lead, -lead]))


def _centres(detection: Detection, axis: int) -> tuple[Tensor, Tensor]:
    """Each candidate's centre along the axis, and its share of the odds that it is the one meant."""
    shares = detection.scores.logit(1e-4).softmax(0)
    return (detection.boxes[:, axis] + detection.boxes[:, axis + 2]) / 2, shares

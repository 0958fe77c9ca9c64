"""From questions about encoded photos to calibrated answers with their evidence."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, groupby

import numpy as np
from numpy import ndarray

from hf_vqa.runtime.dag import Dag, Row
from hf_vqa.runtime.explaining import add_boxes, reason_to_decline
from hf_vqa.runtime.logits import logit, softmax
from hf_vqa.runtime.observing import Observation, by_photos, observe
from hf_vqa.runtime.question_kinds import Kind
from hf_vqa.runtime.scores import Answer, rescored
from hf_vqa.runtime.voting import YES_NO
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.text.word_ids import UNKNOWN_ID
from hf_vqa.vision.packing import padded

SPARE_NAMES = 8  # ranked beyond those that are asked for, since a name's senses add up
LONGEST_INPUT = 512  # tokens; only word pieces or punctuation can reach it within the limit on questions


def answer(dag: Dag, rows: Sequence[Row], top_k: int) -> list[list[Answer]]:
    """Each row's answers, best first. One that should be declined has a `note`. Boxes are fractions of the photo."""
    return by_photos(dag, rows, lambda some: _answer(dag, some, top_k))


def _answer(dag: Dag, rows: Sequence[Row], top_k: int) -> list[list[Answer]]:
    observations, results = observe(dag, rows), []
    for row, observation, (of_slots, of_groups) in zip(
        rows, observations, _scores(dag, rows, observations), strict=True
    ):
        scores, reading = likeliest(dag, row, of_slots, observation, top_k), observation.reading
        spelling = {canonical_answer(choice): choice for choice in reversed(row.get("choices") or ())}
        answers: list[Answer] = [
            {"answer": spelling.get(name, name), "score": score, "group": _group(dag, name, of_groups), "box": None}
            | {"boxes": []}
            for name, score in scores
        ]
        raw, clues = confidence_clues(dag, row["question"], observation, scores)
        log_odds = float(raw if dag.weights is None else dag.weights.calibrated(raw, clues))
        for (slope, intercept), share in zip(dag.calibrations, reading.shares, strict=True):
            log_odds += share * (slope * float(raw) + intercept - log_odds)
        rescored(answers, log_odds)
        if note := reason_to_decline(row["question"], observation.findings, reading.taught, reading.overruled):
            answers[0]["note"] = note
        results.append(answers)
    add_boxes(dag, rows, observations, results)
    return results


def _scores(dag: Dag, rows: Sequence[Row], observations: Sequence[Observation]) -> Iterator[tuple[ndarray, ndarray]]:
    """Each row's probabilities of the slots, and log-probabilities of the groups."""
    assert dag.tokenizer is not None
    for _, run in groupby(zip(rows, observations, strict=True), lambda pair: pair[0]["patches"].key):
        own, seen = zip(*run, strict=True)
        states, leaves, likelihoods = zip(*(observation.outputs for observation in seen), strict=True)
        logits, group_logits = dag.scorer(
            np.asarray(own[0]["patches"].features),
            padded([dag.tokenizer.encode(row["question"]).ids[:LONGEST_INPUT] or [UNKNOWN_ID] for row in own], 0),
            np.array(states),
            padded(leaves, -1),
            padded(likelihoods, 0),
            np.array([[observation.findings.absence] for observation in seen], np.float32),
        )
        yield from zip(np.exp(logits), group_logits, strict=True)


def likeliest(dag: Dag, row: Row, of_slots: ndarray, observation: Observation, count: int) -> list[tuple[str, float]]:
    """The likeliest names with their probabilities. A concept's senses are added up."""
    decoded, taught = dict.fromkeys(observation.offered, 0.0), observation.reading.taught
    if decoded and taught > 0.5 and not row.get("choices"):
        # The parser may cut a field's own terms short, so any name that the question holds is an alternative.
        decoded |= {name: 0.0 for name in _phrases(row["question"]) if name in dag.slots_of}
    names = decoded or [dag.slots[slot][1] for slot in np.argsort(-of_slots)[: 4 * (count + SPARE_NAMES)].tolist()]
    scores = {name: sum(map(of_slots.item, dag.slots_of[name])) for name in names if name in dag.slots_of}
    if decoded:
        shares = softmax(dag.sharpness * np.array([*observation.offered.values()]))
        decoded |= zip(observation.offered, shares.tolist(), strict=True)
        # A correction cannot judge a name outside the label space, so such names get what it leaves to the others.
        left = max(0.0, 1 - sum(scores.values()))
        corrected = {name: scores.get(name, left * share) + 1e-30 for name, share in decoded.items()}
        total = sum(corrected.values())
        scores = {name: taught * corrected[name] / total + (1 - taught) * share for name, share in decoded.items()}
    ranked = sorted(scores.items(), key=lambda pair: (-pair[1], pair[0]))[:count]
    return [ranked[0], *(pair for pair in ranked[1:] if pair[1] > 0)]


def _phrases(question: str) -> Iterator[str]:
    """Every run of its words."""
    words = canonical_answer(question).split()
    return (" ".join(words[start:end]).rstrip(",") for start, end in combinations(range(len(words) + 1), 2))


def _group(dag: Dag, name: str, of_groups: ndarray) -> str | None:
    groups = [dag.slots[slot][0] for slot in dag.slots_of.get(name, ())]
    return max(groups, key=lambda group: of_groups[dag.group_ids[group]], default=None)


def confidence_clues(
    dag: Dag, question: str, observation: Observation, scores: Sequence[tuple[str, float]]
) -> tuple[ndarray, ndarray]:
    """The arguments of `EvidenceWeights.calibrated`. Answers to a question that names many things are often wrong."""
    findings, is_closed = observation.findings, bool(observation.offered) or scores[0][0] in YES_NO
    length, things = math.log1p(len(question.split())), math.log1p(len(findings.parse.premises))
    unfamiliar = dag.weights.unfamiliarity(observation.outputs.fusion_states) if dag.weights else 0.0
    clues = [is_closed, length, things, is_closed * length, is_closed * things, findings.absence]
    clues += [is_closed * unfamiliar, (not is_closed) * unfamiliar]
    return logit(scores[0][1], 1e-6), np.array([*clues, *(kind is findings.parse.kind for kind in Kind)])

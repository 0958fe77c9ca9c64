"""Reading a question, and what its photo shows of the things that it names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hf_vqa.runtime.dag import Dag
from hf_vqa.runtime.logits import sigmoid
from hf_vqa.runtime.parses import Parse, decode_parses
from hf_vqa.runtime.probing import Detection, PhraseDetector
from hf_vqa.runtime.question_kinds import Kind
from hf_vqa.vision.packing import Packing

MOST_PHRASES = 6  # of a question's premises, and likewise of its targets


class Reading(NamedTuple):
    """All that follows from a question's words alone."""

    parse: Parse
    shares: list[float]  # how far each correction applies
    overruled: float  # how far any of them overrules the detector
    detector: PhraseDetector | None  # one that learnt a user's field serves that field's questions

    @property
    def taught(self) -> float:
        return max(self.shares, default=0.0)

    @property
    def phrases(self) -> list[str]:
        """What to look for."""
        sought = self.parse.targets if self.parse.kind in (Kind.COUNT, Kind.EXISTS) else ()
        return [phrase.text for phrase in (*self.parse.premises[:MOST_PHRASES], *sought[:MOST_PHRASES])]


class QuestionFindings(NamedTuple):
    """What a question names, and what its photo shows of that."""

    parse: Parse
    detections: dict[str, Detection]  # by the phrase's text
    absence: float  # the probability that the least visible premise is not there
    least_visible: str | None


def read_questions(dag: Dag, questions: Sequence[str]) -> list[Reading]:
    distinct = list(dict.fromkeys(questions))
    gates = np.zeros((len(distinct), 2, 0))
    if dag.calibrations:
        [gates] = dag.gates(dag.encoder.mean_embeddings(distinct).astype(np.float16))
    reading_of = {}
    for question, parse, (shares, overruled) in zip(distinct, _parses(dag, distinct), gates.tolist(), strict=True):
        newest = max((at for at in dag.detectors if at >= 0 and shares[at] > 0.5), default=-1)
        reading_of[question] = Reading(parse, shares, max(overruled, default=0.0), dag.detectors.get(newest))
    return [reading_of[question] for question in questions]


def _parses(dag: Dag, questions: Sequence[str]) -> list[Parse]:
    if dag.parser is None:
        return [Parse(Kind.SCENE, 1.0)] * len(questions)
    encodings = [dag.encoder.tokenizer.encode(question) for question in questions]
    packing = Packing.of([len(encoding) for encoding in encodings], 1)
    ids = np.concatenate([encoding.ids for encoding in encodings])[packing.rows]
    outputs = dag.parser(dag.encoder.word_embeddings[ids], packing.mask)
    return decode_parses(questions, [encoding.offsets for encoding in encodings], outputs)


def premise_clues(parse: Parse, detections: dict[str, Detection]) -> np.ndarray:
    """(3, premises): the arguments of `EvidenceWeights.absence`."""
    premises = parse.premises[:MOST_PHRASES]
    return np.array([[detections[it.text].presence, it.probability, it is parse.subject] for it in premises]).T


def findings_of(dag: Dag, parse: Parse, detections: dict[str, Detection]) -> QuestionFindings:
    if dag.weights is None or not parse.premises:
        return QuestionFindings(parse, detections, 0.0, None)
    log_odds = dag.weights.absence(*premise_clues(parse, detections))
    return QuestionFindings(parse, detections, float(sigmoid(log_odds.max())), parse.premises[log_odds.argmax()].text)

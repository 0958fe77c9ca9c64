"""The evidence that goes with an answer: its boxes, or the reason to decline."""

import unicodedata
from collections.abc import Sequence

from hf_vqa.runtime.dag import Dag, Row
from hf_vqa.runtime.examining import PhotoPhrase, examine
from hf_vqa.runtime.looking import QuestionFindings
from hf_vqa.runtime.observing import Observation
from hf_vqa.runtime.probing import Detection
from hf_vqa.runtime.question_kinds import Kind, Scope
from hf_vqa.runtime.scores import Answer
from hf_vqa.runtime.voting import NUMBERS
from hf_vqa.text.normalisation import canonical_answer, normalise_answer


def reason_to_decline(
    question: str, findings: QuestionFindings, taught: float = 0, overruled: float = 0
) -> str | None:
    """A question that counts things or asks if they exist has a true answer even when they do not.

    One of a `taught` kind is a question, whatever it looks like. Where the user's labels `overruled` the detector, by
    answering about things that it did not see, they go on doing so.
    """
    scripts = [unicodedata.name(letter, "").startswith("LATIN") for letter in question if letter.isalpha()]
    if taught < 0.5 and 2 * sum(scripts) < len(scripts):
        return "this model reads English only, until it is taught questions in another language"
    if taught < 0.5 and findings.parse.kind is Kind.UNRELATED:
        return "this does not read as a question about the photo"
    if overruled < 0.5 and findings.absence > 0.5 and findings.parse.kind not in (Kind.COUNT, Kind.EXISTS):
        return f'"{findings.least_visible}" was not seen in the photo'
    return None


def add_boxes(
    dag: Dag, rows: Sequence[Row], observations: Sequence[Observation], results: Sequence[list[Answer]]
) -> None:
    """Where the answer is itself a thing, the best one is looked for, and the runners-up go without a box."""
    things, phrases = [], []
    for row, observation, answers in zip(rows, observations, results, strict=True):
        if observation.findings.parse.kind is not Kind.OBJECT:
            for answer in answers:
                _set_boxes(answer, _boxes(observation.findings, normalise_answer(answer["answer"])))
        elif detector := observation.reading.detector:
            things.append(answers[0])
            phrases.append(PhotoPhrase(row["patches"], canonical_answer(answers[0]["answer"]), detector))
    for answer, detection in zip(things, examine(dag.encoder, phrases=phrases)[1], strict=True):
        _set_boxes(answer, _best_box([detection]))


def _boxes(findings: QuestionFindings, answer: str) -> list[list[float]]:
    parse, detections = findings.parse, findings.detections
    targets = [detections[target.text] for target in parse.targets if target.text in detections]
    if parse.scope is Scope.NOT_A_THING or parse.kind is Kind.SCENE:
        return []
    if parse.kind is Kind.COUNT:
        count = NUMBERS.index(answer) if answer in NUMBERS else 0
        scored = [
            pair for target in targets for pair in zip(target.scores.tolist(), target.boxes.tolist(), strict=True)
        ]
        return [box for _, box in sorted(scored, reverse=True)[:count]] if count <= len(scored) else []
    if parse.kind is Kind.EXISTS:
        return _best_box(targets) if answer == "yes" else []
    chosen = [detection for text, detection in detections.items() if normalise_answer(text) == answer]
    return _best_box(chosen or ([detections[parse.subject.text]] if parse.subject else []))


def _best_box(detections: Sequence[Detection]) -> list[list[float]]:
    """None unless the thing is more likely there than not."""
    best = max(detections, key=lambda detection: detection.presence, default=None)
    return best.boxes[:1].tolist() if best and best.presence > 0 else []


def _set_boxes(answer: Answer, boxes: list[list[float]]) -> None:
    answer["boxes"] = [[round(edge, 4) for edge in box] for box in boxes]
    answer["box"] = next(iter(answer["boxes"]), None)

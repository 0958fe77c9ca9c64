"""The evidence that goes with an answer: its boxes, or the reason to decline."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from hf_vqa.models.base import Answer
from hf_vqa.models.dag.looking import QuestionFindings, detectors_for, look_for
from hf_vqa.models.dag.parsing import Kind, Scope
from hf_vqa.models.dag.probing import Detection
from hf_vqa.models.dag.voting import NUMBERS
from hf_vqa.models.processing import Row
from hf_vqa.text.normalisation import canonical_answer, lenient_answer
from hf_vqa.vision.fusion import fusion_encoder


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
    model: Any, rows: Sequence[Row], findings: Sequence[QuestionFindings], results: Sequence[list[Answer]]
) -> None:
    """Where the answer is itself a thing, the best one is looked for, and the runners-up go without a box."""
    encoder = fusion_encoder(model.config.feature_spec, model.device)
    detectors = detectors_for(model, encoder, [row["question"] for row in rows])
    named = [at for at, found in enumerate(findings) if found.parse.kind is Kind.OBJECT]
    named.sort(key=lambda at: rows[at]["patches"].key)
    photos, phrases = (
        [rows[at]["patches"] for at in named],
        [canonical_answer(results[at][0]["answer"]) for at in named],
    )
    for at, detection in zip(named, look_for(encoder, [detectors[at] for at in named], photos, phrases), strict=True):
        _set_boxes(results[at][0], _best_box([detection]))
    for found, answers in zip(findings, results, strict=True):
        for answer in answers if found.parse.kind is not Kind.OBJECT else ():
            _set_boxes(answer, _boxes(found, lenient_answer(answer["answer"])))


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
    chosen = [detection for text, detection in detections.items() if lenient_answer(text) == answer]
    return _best_box(chosen or ([detections[parse.subject.text]] if parse.subject else []))


def _best_box(detections: Sequence[Detection]) -> list[list[float]]:
    """None unless the thing is more likely there than not."""
    best = max(detections, key=lambda detection: detection.presence, default=None)
    return best.boxes[:1].tolist() if best and best.presence > 0 else []


def _set_boxes(answer: Answer, boxes: list[list[float]]) -> None:
    answer["boxes"] = [[round(edge, 4) for edge in box] for box in boxes]
    answer["box"] = next(iter(answer["boxes"]), None)

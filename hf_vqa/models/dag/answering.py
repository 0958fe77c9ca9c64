"""From DAG's logits to answers, where the grounding is pretrained."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_vqa.models.base import Answer, VqaOutput
from hf_vqa.models.dag.explaining import add_boxes, reason_to_decline
from hf_vqa.models.dag.observing import Observation, observe
from hf_vqa.models.dag.parsing import Kind
from hf_vqa.models.dag.voting import YES_NO
from hf_vqa.models.processing import Columns, Row
from hf_vqa.models.scores import rescored
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.vision.regions import Regions


def frozen_columns(observations: Sequence[Observation]) -> Columns:
    of_rows = [observation.columns() for observation in observations]
    return {name: [columns[name] for columns in of_rows] for name in of_rows[0]}


def run(
    model: Any, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], **more: Any
) -> tuple[VqaOutput, list[Observation]]:
    observations = observe(model, rows)
    columns = processor.pad({"input_ids": processor.token_ids(rows), **frozen_columns(observations)})
    return model(**model.collate(regions, photo_index, columns | more)), observations


def answer(
    model: Any, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int
) -> list[list[Answer]]:
    output, observations = run(model, processor, regions, photo_index, rows)
    assert output.logits is not None and output.group_logits is not None
    words = np.stack([observation.outputs.fusion_states[-model.config.feature_size :] for observation in observations])
    per_row = output.logits.exp().cpu(), output.group_logits.cpu(), *_gates(model, torch.from_numpy(words))
    results = []
    for row, observation, of_slots, of_groups, shares, overruled in zip(rows, observations, *per_row, strict=True):
        taught = max(shares, default=0.0)
        scores = likeliest(model, of_slots, observation, taught, top_k)
        spelling = {canonical_answer(choice): choice for choice in reversed(row.get("choices") or ())}
        answers: list[Answer] = [
            {"answer": spelling.get(name, name), "score": score, "group": _group(model, name, of_groups), "box": None}
            | {"boxes": []}
            for name, score in scores
        ]
        raw, clues = confidence_clues(row["question"], observation, scores)
        log_odds = float(raw if model.evidence is None else model.evidence.calibrated(raw, clues))
        for correction, share in zip(model.networks, shares, strict=True):
            slope, intercept = correction.calibration.tolist()
            log_odds += share * (slope * float(raw) + intercept - log_odds)
        rescored(answers, log_odds)
        if note := reason_to_decline(row["question"], observation.findings, taught, max(overruled, default=0.0)):
            answers[0]["note"] = note
        results.append(answers)
    if model.evidence is not None:
        add_boxes(model, rows, [observation.findings for observation in observations], results)
    return results


def _gates(model: Any, words: Tensor) -> tuple[list[list[float]], list[list[float]]]:
    """For each question and correction: how far it applies, and how far it overrules the detector."""
    gates = torch.zeros(2, len(words), len(model.networks))
    for at, correction in enumerate(model.networks):
        gates[..., at] = torch.stack([correction.gate(words), correction.overruling_gate(words)]).sigmoid().cumprod(0)
    return gates[0].tolist(), gates[1].tolist()


def likeliest(
    model: Any, of_slots: Tensor, observation: Observation, taught: float, count: int
) -> list[tuple[str, float]]:
    """The likeliest names with their probabilities. A concept's senses are added up."""
    best_slots = of_slots.topk(min(len(of_slots), (count + 8) * model.table.senses.shape[1])).indices.tolist()
    names, values = observation.offered or [model.slots[slot][1] for slot in best_slots], of_slots.numpy()
    scores = {name: float(values[model.slots_of[name]].sum()) for name in names if name in model.slots_of}
    if observation.offered:
        shares = model.prior.sharpened(torch.tensor([*observation.offered.values()], device=model.device)).softmax(0)
        decoded = dict(zip(observation.offered, shares.tolist(), strict=True))
        # A correction cannot judge a name outside the label space, so such names get what it leaves to the others.
        left = max(0.0, 1 - sum(scores.values()))
        corrected = {name: scores.get(name, left * share) + 1e-30 for name, share in decoded.items()}
        total = sum(corrected.values())
        scores = {name: taught * corrected[name] / total + (1 - taught) * share for name, share in decoded.items()}
    ranked = sorted(scores.items(), key=lambda pair: -pair[1])[:count]
    return [ranked[0], *(pair for pair in ranked[1:] if pair[1] > 0)]


def _group(model: Any, name: str, of_groups: Tensor) -> str | None:
    groups = model.label_space.groups_of(name)
    return max(groups, key=lambda group: float(of_groups[model.table.group_ids[group]]), default=None)


def confidence_clues(
    question: str, observation: Observation, scores: Sequence[tuple[str, float]]
) -> tuple[Tensor, Tensor]:
    """The arguments of `Evidence.calibrated`. Answers to a question that names many things are often wrong."""
    findings, is_closed = observation.findings, bool(observation.offered) or scores[0][0] in YES_NO
    length, things = math.log1p(len(question.split())), math.log1p(len(findings.parse.premises))
    clues = [is_closed, length, things, is_closed * length, is_closed * things, findings.absence]
    return torch.tensor(scores[0][1]).logit(1e-6), torch.tensor(
        [*clues, *(kind is findings.parse.kind for kind in Kind)]
    )

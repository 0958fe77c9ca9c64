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
from hf_vqa.models.scores import TAUGHT, rescored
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
    """A question of a kind that was taught is never declined: the user's own labels know better."""
    output, observations = run(model, processor, regions, photo_index, rows)
    assert output.logits is not None and output.group_logits is not None and output.taught is not None
    results = []
    per_row = output.logits.exp().cpu(), output.group_logits.cpu(), output.taught.tolist()
    for row, observation, of_slots, of_groups, taught in zip(rows, observations, *per_row, strict=True):
        scores = likeliest(model, of_slots, observation, taught, bool(row.get("choices")), top_k)
        spelling = {canonical_answer(choice): choice for choice in reversed(row.get("choices") or ())}
        answers: list[Answer] = [
            {"answer": spelling.get(name, name), "score": score, "group": _group(model, name, of_groups), "box": None}
            | {"boxes": []}
            for name, score in scores[:top_k]
        ]
        if model.evidence is not None:
            log_odds, clues = confidence_clues(row["question"], observation, scores)
            rescored(answers, float(torch.lerp(model.evidence.calibrated(log_odds, clues), log_odds, taught)))
        if taught < 0.5 and (note := reason_to_decline(row["question"], observation.findings)):
            answers[0]["note"] = note
        answers[0][TAUGHT] = taught
        results.append(answers)
    if model.evidence is not None:
        add_boxes(model, rows, [observation.findings for observation in observations], results)
    return results


def likeliest(
    model: Any, of_slots: Tensor, observation: Observation, taught: float, is_limited: bool, count: int
) -> list[tuple[str, float]]:
    """The likeliest names with their probabilities. A concept's senses are added up."""
    likeliest = of_slots.topk(min(len(of_slots), (count + 8) * model.table.senses.shape[1])).indices.tolist()
    names = [*observation.offered, *(() if is_limited else (model.slots[slot][1] for slot in likeliest))]
    values = of_slots.numpy()
    learnt = {name: float(values[model.slots_of[name]].sum()) for name in names if name in model.slots_of}
    if observation.offered:
        # What is on offer may lie outside the label space, where the decoder alone can judge it.
        shares = model.prior.sharpened(torch.tensor(list(observation.offered.values()))).softmax(0).tolist()
        decoded = dict(zip(observation.offered, shares, strict=True))
        inside = sum(share for name, share in decoded.items() if name in learnt)
        scale = inside / (sum(learnt.values()) + 1e-30) if is_limited else 1.0
        outside = {name: share * is_limited for name, share in decoded.items() if name not in learnt}
        learnt = {name: score * scale for name, score in learnt.items()} | outside
        learnt = {name: taught * score + (1 - taught) * decoded.get(name, 0) for name, score in learnt.items()}
    ranked = sorted(learnt.items(), key=lambda pair: -pair[1])[:count]
    return [ranked[0], *(pair for pair in ranked[1:] if pair[1] > 0)]


def _group(model: Any, name: str, of_groups: Tensor) -> str | None:
    groups = model.label_space.groups_of(name)
    return max(groups, key=lambda group: float(of_groups[model.table.group_ids[group]]), default=None)


def confidence_clues(
    question: str, observation: Observation, scores: Sequence[tuple[str, float]]
) -> tuple[Tensor, Tensor]:
    """The arguments of `Evidence.calibrated`. A question that names many things, for one, is often answered wrongly."""
    findings, is_closed = observation.findings, bool(observation.offered) or scores[0][0] in YES_NO
    length, things = math.log1p(len(question.split())), math.log1p(len(findings.parse.premises))
    clues = [is_closed, length, things, is_closed * length, is_closed * things, findings.absence]
    return torch.tensor(scores[0][1]).logit(1e-6), torch.tensor(
        [*clues, *(kind is findings.parse.kind for kind in Kind)]
    )

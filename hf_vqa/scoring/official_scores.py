"""Official files in, the official scorers' figures out, in percent."""

from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Any

from hf_vqa.errors import InputError
from hf_vqa.files.sources import read_json
from hf_vqa.scoring.collector import collector_paused
from hf_vqa.scoring.gaps import WIDE_GAP, Gaps
from hf_vqa.scoring.gqa import balanced_questions, score_gqa
from hf_vqa.scoring.gqa_records import Attention, Choices, GqaSceneGraph
from hf_vqa.scoring.ids import check_ids
from hf_vqa.scoring.official_files import locate, read_annotations, read_gqa_questions
from hf_vqa.scoring.predictions import read_predictions
from hf_vqa.scoring.vqa_totals import VqaScores, positions_by_type

VQA_SCORER = "official VQA accuracy, revision of March 2021"
_NO_NORMALISING = "The official tool does not normalise an answer where all the references agree."
_EXACT_MATCH = "GQA's official scorer accepts only the very text of the reference."


def _percent(share: float) -> float:
    """To two decimals with halves rounded up, as the official tool's Python 2 does."""
    return float(Decimal(f"{100 * share:.9f}").quantize(Decimal("0.01"), ROUND_HALF_UP))


@collector_paused()
def score_vqa_files(annotations: str | Path, predictions: str | Path, *, per_question: bool = False) -> dict[str, Any]:
    """The official `overall`, `perAnswerType` and `perQuestionType`, with intervals and the normalised score."""
    by_id = read_annotations(locate(annotations, "*annotations*.json"))
    answers = read_predictions(locate(predictions, "*pred*", "*result*"), by_id.keys())
    records = by_id.values()
    scores = VqaScores(
        map(answers.__getitem__, by_id),
        ([reference.answer for reference in record.answers] for record in records),
        [(record.question_id,) if record.image_id is None else record.image_id for record in records],
    )
    answer_types = positions_by_type([record.answer_type for record in records])
    question_types = positions_by_type([record.question_type for record in records])
    official = scores.official
    result: dict[str, Any] = {
        "overall": _percent(official.mean()),
        "perAnswerType": {name: _percent(official[chosen].mean()) for name, chosen in answer_types.items()},
        "perQuestionType": {name: _percent(official[chosen].mean()) for name, chosen in question_types.items()},
        "interval": list(map(_percent, scores.interval(official))),
        "intervalPerAnswerType": {
            name: list(map(_percent, scores.interval(official, chosen))) for name, chosen in answer_types.items()
        },
        "normalised": _percent(scores.normalised.mean()),
        "normalisedInterval": list(map(_percent, scores.interval(scores.normalised))),
        "count": len(by_id),
        "countPerAnswerType": {name: len(chosen) for name, chosen in answer_types.items()},
        "countPerQuestionType": {name: len(chosen) for name, chosen in question_types.items()},
        "scorer": VQA_SCORER,
    }
    if result["normalised"] - result["overall"] >= WIDE_GAP:
        gaps = Gaps()
        for (key, record), score in zip(by_id.items(), official.tolist(), strict=True):
            gaps.add(answers[key], [reference.answer for reference in record.answers], score)
        result["notes"] = [_NO_NORMALISING, *gaps.notes(len(by_id))]
    if per_question:
        result["perQuestion"] = dict(zip(by_id, (100 * official).round(2).tolist(), strict=True))
    return result


@collector_paused()
def score_gqa_files(
    questions: Sequence[str | Path],
    predictions: str | Path,
    *,
    choices: Sequence[str | Path] = (),
    scene_graphs: str | Path | None = None,
    attentions: str | Path | None = None,
) -> dict[str, Any]:
    """The result of `score_gqa`, and the number of `ignoredPredictions`, whose ids are not among the questions."""
    records = read_gqa_questions([locate(path, "*questions*.json") for path in questions])
    if not (balanced := balanced_questions(records)):
        raise InputError(f"{questions[0]}: holds no balanced questions, and GQA's metrics run over those alone")
    answers = read_predictions(locate(predictions, "*pred*", "*result*"), balanced.keys(), allow_extra=True)
    inputs: dict[str, Any] = {}
    for path in choices:
        shard = read_json(locate(path, "*choices*.json"), dict[str, Choices])
        inputs.setdefault("choices", {}).update((key, shard[key]) for key in shard.keys() & balanced.keys())
    if scene_graphs:
        inputs["scene_graphs"] = read_json(locate(scene_graphs, "*scenegraphs.json"), dict[str, GqaSceneGraph])
    if attentions:
        items = read_json(locate(attentions, "*attention*.json"), list[Attention])
        check_ids(attentions, [item.question_id for item in items])
        inputs["attentions"] = {item.question_id: item.attention for item in items}
    result = {**score_gqa(records, answers, **inputs), "ignoredPredictions": len(answers.keys() - records.keys())}
    gaps = Gaps()
    for key, record in balanced.items():
        gaps.add(answers[key], [record.answer or ""], answers[key] == record.answer, record.question or "")
    if notes := gaps.notes(len(balanced)):
        result["notes"] = [_EXACT_MATCH, *notes]
    return result

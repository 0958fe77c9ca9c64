"""The three `evaluate` modules. Their scores run from 0 to 1, as is usual there.

Importing `evaluate` takes seconds, so nothing else in the package imports this file.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import datasets
import evaluate
import msgspec
import numpy as np

from hf_vqa.errors import InputError
from hf_vqa.scoring.collector import collector_paused
from hf_vqa.scoring.gqa import score_gqa
from hf_vqa.scoring.gqa_records import Choices, GqaQuestion, GqaSceneGraph
from hf_vqa.scoring.ids import check_ids
from hf_vqa.scoring.intervals import accuracy_interval
from hf_vqa.scoring.summary import breakdown_labels
from hf_vqa.scoring.triplets import TripletScores, triplet_scores
from hf_vqa.scoring.vqa_totals import VqaScores, positions_by_type

_TEXT = datasets.Value("string")
_TRIPLETS = datasets.List(datasets.List(_TEXT))


def _plain(value: Any) -> Any:
    """Arrays, tensors, pandas and `datasets` columns as lists, and their scalars as Python's."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return value[:] if isinstance(value, datasets.Column) else list(value)


def _checked(name: str, values: Any, kind: Any, rows: int | None = None) -> Any:
    """`values` as the type `kind`, with one item for each of `rows` predictions where that is given."""
    try:
        values = msgspec.convert(msgspec.to_builtins(values, enc_hook=_plain), kind)
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"{name}: {error}") from None
    if rows is not None and len(values) != rows:
        raise InputError(f"there are {rows:,} predictions but {len(values):,} {name}")
    return values


def _column(name: str, values: Any, rows: int) -> list[Any] | None:
    return None if values is None else _checked(name, values, list[str | int | bool], rows)


class _Module(evaluate.Metric):
    """Checks every row, where `evaluate` guesses from the first, and skips its trip through Arrow when it can."""

    feature_types: ClassVar[dict[str, Any]]
    source: ClassVar[str]

    def _info(self) -> evaluate.MetricInfo:
        description, _, inputs = (self._compute.__doc__ or "").partition("\n\n")
        features = datasets.Features(self.feature_types)
        return evaluate.MetricInfo(description, self.source, features, inputs_description=inputs)

    def _check(self, predictions: Any, references: Any) -> tuple[list[Any], list[Any]]:
        """Both inputs in the form of `feature_types`."""
        raise NotImplementedError

    def add(self, *, prediction: Any, reference: Any) -> None:
        """Keeps one prediction and its reference for `compute`."""
        [prediction], [reference] = self._check([prediction], [reference])
        super().add(prediction=prediction, reference=reference)

    def add_batch(self, *, predictions: Any, references: Any) -> None:
        """Keeps predictions and their references for `compute`."""
        predictions, references = self._check(predictions, references)
        if predictions or self.num_process > 1:  # a process with no rows must still meet the others
            super().add_batch(predictions=predictions, references=references)

    def compute(self, *, predictions: Any = None, references: Any = None, **columns: Any) -> dict[str, Any] | None:
        """Scores the rows that were added, followed by those given here."""
        if self.writer is not None or self.num_process > 1:
            return super().compute(predictions=predictions, references=references, **columns)
        with collector_paused():
            if predictions is not None or references is not None:
                predictions, references = self._check(predictions, references)
            if not predictions:
                raise InputError("there are no predictions to score")
            return self._compute(predictions, references, **columns)


def _answers(predictions: Any) -> list[str]:
    return [answer or "" for answer in _checked("predictions", predictions, list[str | None])]


class VqaAccuracy(_Module):
    """VQA's accuracy against ten references (Antol et al. 2015).

    >>> VqaAccuracy().compute(predictions=["two"], references=[["2"] * 3 + ["3"] * 7])["accuracy"]
    0.9
    """

    feature_types: ClassVar = {"predictions": _TEXT, "references": datasets.List(_TEXT)}
    source = "Antol et al., VQA: Visual Question Answering, ICCV 2015."

    def _check(self, predictions: Any, references: Any) -> tuple[list[Any], list[Any]]:
        predictions = _answers(predictions)
        references = _checked("references", references, list[str | list[str]], len(predictions))
        if [] in references:
            raise InputError(f"references: row {references.index([])} is empty, so it cannot be scored")
        return predictions, [[answers] if isinstance(answers, str) else answers for answers in references]

    def _compute(
        self,
        predictions: list[str],
        references: list[list[str]],
        answer_types: Iterable[str] | None = None,
        question_types: Iterable[str] | None = None,
        image_ids: Iterable[str | int] | None = None,
        per_question: bool = False,
    ) -> dict[str, Any]:
        """The official VQA accuracy, with the fully normalised accuracy beside it.

        predictions: an answer for each question.
        references: the list of reference answers for each question, or a single one for exact match.
        answer_types, question_types: optional labels, which add `per_answer_type` and `per_question_type`.
        image_ids: optional; makes the intervals resample images rather than questions.
        per_question: adds each question's score under that name.
        """
        rows = len(predictions)
        scores = VqaScores(predictions, references, _column("image_ids", image_ids, rows))
        result: dict[str, Any] = {
            "accuracy": float(scores.official.mean()),
            "interval": scores.interval(scores.official),
            "normalised_accuracy": float(scores.normalised.mean()),
            "normalised_interval": scores.interval(scores.normalised),
            "count": rows,
        }
        for name, types in (("answer_type", answer_types), ("question_type", question_types)):
            if labels := _column(f"{name}s", types, rows):
                parts = positions_by_type(map(str, labels)).items()
                result[f"per_{name}"] = {label: float(scores.official[chosen].mean()) for label, chosen in parts}
        if per_question:
            result["per_question"] = scores.official.tolist()
        return result


class Gqa(_Module):
    """GQA's accuracy, consistency, validity, plausibility, distribution and grounding (Hudson and Manning 2019).

    >>> Gqa().compute(predictions=["cup", "red"], references=["cup", "blue"])["accuracy"]
    0.5
    """

    # A reference is kept as JSON, since official records have keys that vary and so fit no Arrow schema.
    feature_types: ClassVar = {"predictions": _TEXT, "references": _TEXT}
    source = "Hudson and Manning, GQA: A New Dataset for Real-World Visual Reasoning, CVPR 2019."

    def _check(self, predictions: Any, references: Any) -> tuple[list[Any], list[Any]]:
        predictions = _answers(predictions)
        references = _checked("references", references, list[str | GqaQuestion], len(predictions))
        records = [GqaQuestion(answer=record) if isinstance(record, str) else record for record in references]
        if unanswered := [row for row, record in enumerate(records) if record.answer is None]:
            raise InputError(f"references: row {unanswered[0]} has no answer, so it cannot be scored")
        return predictions, [msgspec.json.encode(record).decode() for record in records]

    def _compute(
        self,
        predictions: list[str],
        references: list[str],
        question_ids: Iterable[str] | None = None,
        choices: Mapping[str, Any] | None = None,
        scene_graphs: Mapping[str, Any] | None = None,
        attentions: Sequence[Any] | None = None,
    ) -> dict[str, Any]:
        """The official GQA metrics. One that lacks its inputs is None, with the reason under `unavailable`.

        predictions: an answer for each question.
        references: each question's official record, or only its answer.
        question_ids: each question's id, as text; needed for consistency and with `choices`.
        choices: the official choices file, for validity and plausibility.
        scene_graphs, attentions: the official scene graphs and each question's attention, for grounding.
        """
        rows = len(predictions)
        if question_ids is None:
            keys = [f"row {row}" for row in range(rows)]
        else:
            keys = _checked("question_ids", question_ids, list[str], rows)
            check_ids("question_ids", keys)
        if attentions is not None:
            attentions = _checked("attentions", attentions, list[list[list[float]]], rows)
        result = score_gqa(
            dict(zip(keys, map(msgspec.json.Decoder(GqaQuestion).decode, references), strict=True)),
            dict(zip(keys, predictions, strict=True)),
            choices=_checked("choices", choices, dict[str, Choices] | None),
            scene_graphs=_checked("scene_graphs", scene_graphs, dict[str, GqaSceneGraph] | None),
            attentions=None if attentions is None else dict(zip(keys, attentions, strict=True)),
            full_score=1,
        )
        if question_ids is None:
            for name in result["unavailable"].keys() & {"consistency", "validity", "plausibility"}:
                result["unavailable"][name] = f"needs question_ids; {result['unavailable'][name]}"
        return result


class TripletRecall(_Module):
    """HVQR's explanation metric (Cao et al. 2019), which compares supporting facts.

    >>> true = [["man", "rides", "horse"], ["horse", "IsA", "animal"]]
    >>> TripletRecall().compute(predictions=[true[:1]], references=[true])["recall"]
    0.5
    """

    feature_types: ClassVar = {"predictions": _TRIPLETS, "references": _TRIPLETS}
    source = "Cao et al., Explainable High-order Visual Question Reasoning, 2019."

    def _check(self, predictions: Any, references: Any) -> tuple[list[Any], list[Any]]:
        predictions = _checked("predictions", predictions, list[list[tuple[str, str, str]] | None])
        references = _checked("references", references, list[list[tuple[str, str, str]]], len(predictions))
        return [triplets or [] for triplets in predictions], references

    def _compute(
        self,
        predictions: list[list[Sequence[str]]],
        references: list[list[Sequence[str]]],
        uses_knowledge: Iterable[bool] | None = None,
        qtypes: Iterable[int] | None = None,
        image_ids: Iterable[str | int] | None = None,
    ) -> dict[str, Any]:
        """Precision, recall and F1 of supporting facts, each a mean over questions.

        predictions, references: a list of [subject, relation, object] for each question.
        uses_knowledge, qtypes: optional labels, which add `by_knowledge` and `by_qtype`, and with both their product.
        image_ids: optional; makes the intervals resample images rather than questions.
        """
        rows = len(predictions)
        scores = np.array(list(map(triplet_scores, predictions, references)))  # (questions, 3)
        images = _column("image_ids", image_ids, rows)

        def figures(part: np.ndarray) -> dict[str, Any]:
            return {**TripletScores(*part.mean(0).tolist())._asdict(), "count": len(part)}

        result = figures(scores)
        for name, column in zip(TripletScores._fields, scores.T, strict=True):
            result[f"{name}_interval"] = list(accuracy_interval(column, images))
        absent = [None] * rows
        knowledge = (
            absent if uses_knowledge is None else _checked("uses_knowledge", uses_knowledge, list[bool | int], rows)
        )
        types = zip(_column("qtypes", qtypes, rows) or absent, knowledge, strict=True)
        labels = [breakdown_labels(None, None, *pair) for pair in types]
        for breakdown in labels[0]:
            parts = positions_by_type(row[breakdown] for row in labels)
            result[breakdown] = {label: figures(scores[chosen]) for label, chosen in parts.items()}
        return result


METRICS = {"vqa_accuracy": VqaAccuracy, "gqa": Gqa, "triplet_recall": TripletRecall}


def load_metric(name: str, **options: Any) -> evaluate.Metric:
    """What `evaluate.load("metrics/NAME", **options)` gives, from any folder and with no network."""
    if name not in METRICS:
        raise InputError(f"there is no metric named {name!r}. Choose from {', '.join(METRICS)}.")
    return METRICS[name](**options)

"""The official GQA metrics. One that lacks its inputs is None, with the reason under `unavailable`, and never 0."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from hf_vqa.errors import InputError, Problems
from hf_vqa.scoring.gqa_records import BriefQuestion, Choices, GqaQuestion, GqaSceneGraph
from hf_vqa.scoring.grounding import grounding_score
from hf_vqa.scoring.intervals import accuracy_interval

_COMMON_CHOICES = ("color", "material", "shape")
_UNCOUNTED_STEPS = ("exist", "query: name", "choose name")


class _Unavailable(Exception):
    """A metric lacks an input. The message says which."""


def _step_count(question: GqaQuestion) -> int | None:
    if question.semantic is None:
        return None
    steps = (f"{step.operation}: {step.argument}" for step in question.semantic)
    return sum(not any(map(step.__contains__, _UNCOUNTED_STEPS)) for step in steps)


BREAKDOWNS: dict[str, Callable[[GqaQuestion], Any]] = {
    "accuracyPerStructuralType": lambda question: question.types.structural,
    "accuracyPerSemanticType": lambda question: question.types.semantic,
    "accuracyPerLength": lambda question: None if question.question is None else len(question.question.split()),
    "accuracyPerSteps": _step_count,
}


def balanced_questions(questions: Mapping[str, BriefQuestion]) -> dict[str, GqaQuestion]:
    """The questions that every metric runs over."""
    return {key: record for key, record in questions.items() if isinstance(record, GqaQuestion) and record.is_balanced}


def score_gqa(
    questions: Mapping[str, BriefQuestion],
    predictions: Mapping[str, str],
    *,
    choices: Mapping[str, Choices] | None = None,
    scene_graphs: Mapping[str, GqaSceneGraph] | None = None,
    attentions: Mapping[str, Sequence[Sequence[float]]] | None = None,
    full_score: float = 100,
) -> dict[str, Any]:
    """Every metric and breakdown, unrounded, under the official names. Each balanced question needs a prediction.

    All but `distribution` are shares of `full_score`.
    """
    scorer = _Scorer(questions, predictions, full_score)
    metrics: dict[str, Callable[[], Any]] = {
        "accuracy": partial(scorer.mean, scorer.right.values()),
        "binary": partial(scorer.accuracy_where, is_open=False),
        "open": partial(scorer.accuracy_where, is_open=True),
        "consistency": scorer.consistency,
        "validity": partial(scorer.share_among, choices, "valid"),
        "plausibility": partial(scorer.share_among, choices, "plausible"),
        "distribution": scorer.distribution,
        "grounding": partial(scorer.grounding, attentions, scene_graphs),
        **{name: partial(scorer.breakdown, label_of) for name, label_of in BREAKDOWNS.items()},
    }
    result: dict[str, Any] = {}
    unavailable = {}
    for name, metric in metrics.items():
        try:
            result[name] = metric()
        except _Unavailable as reason:
            result[name], unavailable[name] = None, str(reason)
    return {**result, "interval": scorer.interval(), "count": len(scorer.balanced), "unavailable": unavailable}


def _require(needed: Iterable[str], present: Container[str], reason: str) -> None:
    """`reason` has a place for the number of absent ids."""
    if absent := {key for key in needed if key not in present}:
        raise _Unavailable(reason.format(f"{len(absent):,} (such as {min(absent)})"))


class _Scorer:
    def __init__(self, questions: Mapping[str, BriefQuestion], predictions: Mapping[str, str], scale: float) -> None:
        self.questions, self.predictions, self.scale = questions, predictions, scale
        self.balanced = balanced_questions(questions)
        if not self.balanced:
            raise InputError("there are no balanced questions, and GQA's metrics run over those alone")
        self.right = {key: self.is_right(key) for key in self.balanced}

    def is_right(self, key: str) -> bool:
        return self.predictions[key] == self.questions[key].answer

    def mean(self, values: Collection[float]) -> float:
        return self.scale * fmean(values)

    def interval(self) -> list[float]:
        images = [(key,) if record.image_id is None else record.image_id for key, record in self.balanced.items()]
        return [self.scale * end for end in accuracy_interval(list(self.right.values()), images)]

    def labels(self, label_of: Callable[[GqaQuestion], Any]) -> dict[str, Any]:
        labels = {key: label for key, question in self.balanced.items() if (label := label_of(question)) is not None}
        _require(self.balanced, labels, "needs whole question records, and {} lack the field that it reads")
        return labels

    def accuracy_where(self, is_open: bool) -> float:
        kinds = self.labels(BREAKDOWNS["accuracyPerStructuralType"])
        if not (rights := [self.right[key] for key, kind in kinds.items() if (kind == "query") == is_open]):
            raise _Unavailable("there are no such questions")
        return self.mean(rights)

    def breakdown(self, label_of: Callable[[GqaQuestion], Any]) -> dict[str, dict[str, float]]:
        parts = defaultdict(list)
        for key, label in self.labels(label_of).items():
            parts[label].append(self.right[key])
        return {str(label): {"accuracy": self.mean(part), "count": len(part)} for label, part in sorted(parts.items())}

    def consistency(self) -> float:
        sources = (
            [other for other in question.entailed if other != key]
            for key, question in self.balanced.items()
            if self.right[key]
        )
        if not (entailed := [others for others in sources if others]):
            raise _Unavailable("no rightly answered question entails another")
        needed = {other for others in entailed for other in others}
        _require(needed, self.questions, "needs the *all* questions file: of the entailed questions, {} are absent")
        _require(needed, self.predictions, "needs predictions for unbalanced questions too, and {} have none")
        return self.mean([fmean([self.is_right(other) for other in others]) for others in entailed])

    def share_among(self, choices: Mapping[str, Choices] | None, kind: str) -> float:
        if choices is None:
            raise _Unavailable("needs the choices file from eval.zip, which exists for train and val only")
        listed = {key for key, question in self.balanced.items() if "Common" not in question.types.detailed}
        _require(listed, choices, "needs choices for every balanced question, and {} have none")
        allowed = (getattr(choices[key], kind) if key in listed else _COMMON_CHOICES for key in self.balanced)
        return self.mean([self.predictions[key] in among for key, among in zip(self.balanced, allowed, strict=True)])

    def distribution(self) -> float:
        """Chi-square between true and predicted answer counts within each group. Lower is better."""
        true: Counter[tuple[str, str | None]] = Counter()
        predicted: Counter[tuple[str, str | None]] = Counter()
        sizes: Counter[str] = Counter()
        for key, question in self.balanced.items():
            if (group := question.groups.global_group) is not None:
                true[group, question.answer] += 1
                predicted[group, self.predictions[key]] += 1
                sizes[group] += 1
        if not sizes:
            raise _Unavailable("no question has a global group")
        terms = (sizes[pair[0]] * (predicted[pair] - count) ** 2 / count for pair, count in true.items())
        return sum(terms) / sizes.total() / 100

    def grounding(
        self,
        attentions: Mapping[str, Sequence[Sequence[float]]] | None,
        scene_graphs: Mapping[str, GqaSceneGraph] | None,
    ) -> float:
        if attentions is None or scene_graphs is None:
            raise _Unavailable("needs both attentions and scene graphs")
        _require(self.balanced, attentions, "needs attention for every balanced question, and {} have none")
        mentions = self.labels(lambda question: question.annotations)
        images = {key: str(image) for key, image in self.labels(lambda question: question.image_id).items()}
        _require(images.values(), scene_graphs, "needs a scene graph for every image, and {} have none")
        problems, scores = Problems("grounding"), []
        for key, image in images.items():
            try:
                scores.append(grounding_score(attentions[key], mentions[key], scene_graphs[image]))
            except InputError as error:
                problems.add(f"question {key}: {error}")
        problems.raise_if_any()
        return self.mean(scores)

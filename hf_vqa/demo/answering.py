"""Answering for many visitors. A visitor's edits arrive with each question, so the server keeps none of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from hf_vqa.choosing import chosen, is_worth_asking_kmnet
from hf_vqa.concepts.label_space import YES_NO_GROUP
from hf_vqa.errors import InputError, Problems
from hf_vqa.inference.automatic import KMNET
from hf_vqa.limits import MAX_DEMO_BATCH, MAX_DEMO_EDITS, MAX_QUESTION_CHARACTERS
from hf_vqa.models.base import Answer
from hf_vqa.models.processing import paired
from hf_vqa.pipelines import VqaPipeline, load_pipeline

AUTOMATIC = "automatic"
FACT_COLUMNS = ("Subject", "Relation", "Object")
CONCEPT_COLUMNS = ("Group", "Concept")
EDITED_COPIES = 8
Edits = tuple[tuple[str, ...], ...]


class Answerer:
    """The models on offer, by a name that shows none of the server's folders. Every KM-net also learns `facts`."""

    def __init__(self, models: Sequence[str], facts: Sequence[Path] = ()) -> None:
        self.pipelines: dict[str, VqaPipeline] = {}
        for model in models:
            vqa, name = load_pipeline(model), Path(model).resolve().name
            vqa.model.config.feature_spec.pinned_source()  # refuses a model that cannot look at a photo
            if getattr(vqa.model.config, "given_group", False):
                raise InputError(f"{model}: names given regions, and does not answer questions")
            self.pipelines[f"{name} ({len(self.pipelines) + 1})" if name in self.pipelines else name] = vqa
        self.with_knowledge = [name for name, vqa in self.pipelines.items() if vqa.model.config.model_type == "kmnet"]
        if facts and not self.with_knowledge:
            raise InputError("--facts needs a kmnet model")
        for name in self.with_knowledge:
            for file in facts:
                self.pipelines[name] = self.pipelines[name].with_facts(file)
            if facts:  # indexed and cached now, since nothing is cached once a visitor's facts have joined them
                _ = self.pipelines[name].model.library
        self.groups = sorted({group for vqa in self.pipelines.values() for group in _open_groups(vqa)})
        self._edited = lru_cache(EDITED_COPIES)(self._edit)

    def __call__(
        self, photo: str | None, question: str | None, model: str, facts: Any, concepts: Any, **options: Any
    ) -> tuple[str, list[Answer]]:
        """The name of the model that answered, and the pipeline's list. `facts` and `concepts` are lists of rows."""
        return self.batch([photo] if photo else [], [question or ""], model, facts, concepts, **options)[0]

    def batch(
        self, photos: list[str], questions: Any, model: str, facts: Any, concepts: Any, **options: Any
    ) -> list[tuple[str, list[Answer]]]:
        """Photos and questions are paired as the pipeline pairs them, and `options` are the pipeline's."""
        if not photos:
            raise InputError("choose a photo first")
        rows = [{"image": photo, "question": text} for photo, text in zip(*paired(photos, questions), strict=True)]
        if not 0 < len(rows) <= MAX_DEMO_BATCH:
            raise InputError(f"a batch has from 1 to {MAX_DEMO_BATCH} questions, and this one has {len(rows):,}")
        facts, concepts = checked_facts(facts), self.checked_concepts(concepts)
        others = [name for name in self.pipelines if name not in self.with_knowledge]
        first = (others or self.with_knowledge)[0] if model == AUTOMATIC else model
        with _without_paths(photos):
            vqa = self._edited(first, facts if first in self.with_knowledge else concepts)
            answered = [(first, answers) for answers in vqa(rows, **options)]
            if model == AUTOMATIC and others and self.with_knowledge:
                self._ask_kmnet_too(rows, answered, facts, options)
        return answered

    def _ask_kmnet_too(self, rows: list, answered: list[tuple[str, list[Answer]]], facts: Edits, options: Any) -> None:
        """Replaces the answers that the first KM-net is surer of, as `hf-vqa ask` does."""
        vqa = self._edited(name := self.with_knowledge[0], facts)
        has_facts = bool(vqa.model.memory.added.facts)
        asked = [
            at
            for at, row in enumerate(rows)
            if is_worth_asking_kmnet(row["question"], answered[at][1], has_facts or name != KMNET)
        ]
        for at, others in zip(asked, vqa([rows[at] for at in asked], **options), strict=True):
            answers = chosen(answered[at][1], others, has_facts)
            answered[at] = name if "layout" in answers[0] else answered[at][0], answers

    def checked_concepts(self, rows: Any) -> Edits:
        concepts = _edits("concepts", rows, CONCEPT_COLUMNS)
        if unknown := [group for group, _ in concepts if group not in self.groups]:
            raise InputError(f"there is no group {unknown[0]!r} to add a concept to")
        return concepts

    def _edit(self, name: str, rows: Edits) -> VqaPipeline:
        vqa = self.pipelines[name]
        if name in self.with_knowledge:
            if rows:
                vqa = vqa.with_facts(rows)  # type: ignore[arg-type]
                vqa.model.memory.added.is_private = True
            return vqa
        concepts: dict[str, list[str]] = {}
        for group, concept in rows:
            if group in _open_groups(vqa):
                concepts.setdefault(group, []).append(concept)
        return vqa.with_concepts(concepts) if concepts else vqa


def checked_facts(rows: Any) -> Edits:
    return _edits("facts", rows, FACT_COLUMNS)


@contextmanager
def _without_paths(photos: list[str]) -> Iterator[None]:
    """A visitor is told of a file by its place in the request, and never by the server's path."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for number, photo in enumerate(photos, 1):
            name = f"file {number}" if len(set(photos)) > 1 else "the file"
            message = message.replace(f"{photo}:", name).replace(photo, name)
        raise InputError(message) from None


def _edits(what: str, rows: Any, columns: Sequence[str]) -> Edits:
    """A table's rows as trimmed text, less the empty ones."""
    rows = rows or []
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows) or len(rows) > MAX_DEMO_EDITS:
        raise InputError(f"the {what} must be a list of at most {MAX_DEMO_EDITS} rows")
    texts = [tuple("" if cell is None else str(cell).strip() for cell in row) for row in rows]
    problems = Problems(f"the {what}")
    for number, row in enumerate(texts, 1):
        if any(row) and (len(row) != len(columns) or not all(row)):
            problems.add(f"row {number} needs each of {', '.join(columns).lower()}")
        elif sum(map(len, row)) > MAX_QUESTION_CHARACTERS:
            problems.add(f"row {number} is longer than {MAX_QUESTION_CHARACTERS:,} characters")
    problems.raise_if_any()
    return tuple(filter(any, texts))


def _open_groups(vqa: VqaPipeline) -> set[str]:
    """The groups that can take a new concept with no training."""
    config = vqa.model.config
    return (
        set(config.group_names) - {YES_NO_GROUP} if config.model_type == "dag" and config.takes_new_concepts else set()
    )

"""Sizing a classifier for its training data: the label space, the vocabulary and the words' first vectors."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_vqa.concepts.building import build_label_space, curated_label_space, distinct_concepts
from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.concepts.word_vectors import embed_phrases, read_glove
from hf_vqa.errors import InputError
from hf_vqa.models.base import Corpus
from hf_vqa.models.classifier.configuration import ClassifierConfig
from hf_vqa.models.vocabulary import count_words
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.vision.spec import PIXELS, FeatureSpec
from hf_vqa.vision.text_anchors import has_text_tower

QUESTIONS_PER_ANSWER_COUNT = 50_000  # VQA v2's train split then needs nine uses of an answer, the usual rule
TEXT_ONLY_ANSWER_COUNT = 5  # an answer that comes with no photo must be this frequent


class CorpusCounts(NamedTuple):
    """The words and answers worth a row of weights, most frequent first."""

    words: list[str]
    answers: dict[str, int]  # each with its number of uses


def count_corpus(corpus: Corpus, config: ClassifierConfig) -> CorpusCounts:
    chunks: Counter[str] = Counter()
    seen: Counter[str] = Counter()
    heard: Counter[str] = Counter()
    for row in corpus.rows():
        chunks.update(row["question"].split())
        (seen if row["has_photo"] else heard)[canonical_answer(row["answer"])] += 1
    floor = config.min_answer_count or 1 + seen.total() // QUESTIONS_PER_ANSWER_COUNT
    answers = [answer for answer, count in seen.most_common() if count >= floor]
    answers += [answer for answer, count in heard.most_common() if count >= TEXT_ONLY_ANSWER_COUNT]
    if not answers:
        raise InputError(f"no answer is given {floor} times or more. Lower min_answer_count.")
    words = [word for word, _ in count_words(chunks).most_common(config.max_words)]
    return CorpusCounts(
        words, {answer: seen[answer] or 1 for answer in list(dict.fromkeys(answers))[: config.max_answers]}
    )


def choose_label_space(answers: Collection[str], config: ClassifierConfig, corpus: Corpus) -> LabelSpace:
    """A file that the user names is kept whole. The dataset's own groups are cut down to the training answers."""
    if config.label_space:
        base = curated_label_space() if config.label_space == "curated" else LabelSpace.load(config.label_space)
        return build_label_space(answers, base)
    wanted = set(distinct_concepts(answers))
    given = corpus.label_space.groups if corpus.label_space else {}
    groups = {
        name: kept for name, concepts in given.items() if (kept := [item for item in concepts if item in wanted])
    }
    return build_label_space(answers, LabelSpace(groups) if groups else None)


def choose_word_vectors(choice: str, spec: FeatureSpec) -> str:
    if choice == "auto" and spec.resolution:  # the fusion encoder has read the words already
        return "none"
    if choice == "auto":
        return "anchors" if has_text_tower(spec) else "none" if spec.backbone == PIXELS else "minilm"
    if choice == "anchors" and not has_text_tower(spec):
        raise InputError(f"word_vectors: anchors needs a backbone with a text tower, and {spec.backbone} has none")
    return choice


def first_word_vectors(choice: str, words: list[str]) -> Tensor | None:
    """(2 + words, width) starting values for the embedding, with rows for padding and the unknown word first."""
    if choice in ("anchors", "none"):
        return None
    if choice == "minilm":
        vectors = torch.from_numpy(embed_phrases(words))
        vectors = (vectors - vectors.mean(0)) * vectors.shape[1] ** 0.5 / 2
    else:
        known: dict[str, Any] = read_glove(choice, words)
        if not known:
            raise InputError(f"{choice}: holds none of the questions' words")
        absent = torch.zeros(len(next(iter(known.values()))))
        vectors = torch.stack([torch.as_tensor(known.get(word, absent)) for word in words])
    return torch.cat([torch.zeros(2, vectors.shape[1]), vectors])

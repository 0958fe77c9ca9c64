"""Sizing a KM-net for a plain table: its answers, the things and relations whose facts give them, and a gate."""

from collections import Counter

import torch

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.models.base import Corpus
from hf_vqa.models.kmnet import KmNetConfig, KmNetModel
from hf_vqa.models.kmnet.reader import READ_WELL, FactReader, FactUse
from hf_vqa.models.kmnet.retrieval import Library
from hf_vqa.models.kmnet.wording import name_stems, question_stems, share
from hf_vqa.text.normalisation import lenient_answer
from hf_vqa.text.stems import split
from hf_vqa.training.gate import GENERAL_QUESTIONS, fit_gate, general_questions
from hf_vqa.training.kmnet_layouts import MAX_WORDS, Survey, extended, ranked

MAX_TAUGHT_THINGS, MAX_PLAIN_ANSWERS = 500, 3_000
MAX_SOURCES = 400  # of one answer's facts, which are weighed as its source
WIDTH = 192


def survey_answers(corpus: Corpus, config: KmNetConfig, library: Library, reader: FactReader | None) -> Survey:
    """A thing is taught if it is an answer, or if a question that does not name it is answered by its fact."""
    asked = Counter((row["question"], row["answer"]) for row in corpus.rows())
    words, answers, named, explained, things, relations = (Counter[str]() for _ in range(6))
    sources: dict[str, list[Fact]] = {}
    for (question, answer), count in asked.items():
        words.update(split(question))
        answers[answer] += count
    for answer, count in answers.items():
        sources[answer] = [it.fact for it in library.with_entity(answer, 2, MAX_SOURCES)]
        explained.update({entity_key(fact.subject): count / len(sources[answer]) for fact in sources[answer]})
        for retrieved in library.with_entity(answer, 0, 1):
            things[retrieved.fact.subject] += count
            named[entity_key(answer)] += count
    for (question, answer), count in asked.items():
        if not sources[answer] or any(
            share(name_stems(it.subject), question_stems(question)) == 1 for it in sources[answer]
        ):
            continue
        # Many things may share an answer. The one that the table speaks of most is the likeliest to be in its photos.
        fact = max(sources[answer], key=lambda it: named[entity_key(it.subject)] + explained[entity_key(it.subject)])
        if reader is None or reader.read(question, [fact])[0].uses[FactUse.OBJECT] > READ_WELL:
            things[fact.subject] += count
            relations[fact.relation] += count
    settings = {
        "taught_things": extended(config.taught_things, ranked(things)[:MAX_TAUGHT_THINGS], entity_key),
        "taught_relations": extended(config.taught_relations, ranked(relations), relation_key),
        "plain_answers": extended(config.plain_answers, ranked(answers)[:MAX_PLAIN_ANSWERS], lenient_answer),
        "taught_size": config.taught_size or WIDTH,
        "taught_rounds": config.taught_rounds + bool(config.dag),  # a model made from nothing has nothing to keep
    }
    return Survey(ranked(words)[:MAX_WORDS], settings, {})


def fit_newest_gate(model: KmNetModel, corpus: Corpus) -> None:
    """A table has no questions without an answer, so what it teaches would otherwise make every route likelier."""
    questions = Counter(row["question"] for row in corpus.rows())
    taught, general = map(model.mean_embeddings, (ranked(questions)[:GENERAL_QUESTIONS], general_questions()))
    with torch.enable_grad():
        fit_gate(model.gates[-1], taught, general, questions.total())

"""Sizing a model for its training data: the words, and the lists of its config."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tokenizers import pre_tokenizers

from hf_vqa.errors import InputError
from hf_vqa.knowledge.entries import entity_key, relation_key, relation_words
from hf_vqa.knowledge.facts import read_facts
from hf_vqa.models.base import Corpus
from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.processing import gold_program
from hf_vqa.models.kmnet.words import find_mention, split, stem
from hf_vqa.models.vocabulary import word_tokenizer

MIN_WORD_COUNT = 4  # rarer words teach the estimator what to do with unknown ones
MAX_WORDS = 20_000
MAX_OTHER_THINGS = 1_500
MIN_FRAME_COUNT = 10
COMMON_RELATION_SHARE = 0.01  # a rarer relation is copied from the question, if that is how questions give it


class Survey(NamedTuple):
    words: list[str]
    lists: dict[str, list[str]]  # the config's, each starting with what it already holds
    scenes: dict[str, list[str]]  # image id -> the keys of its things


def survey(corpus: Corpus, config: KmNetConfig) -> Survey:
    words, framing, scene_things, other_things, scene_relations, relations, spelt = (Counter[str]() for _ in range(7))
    scenes = {}
    for graph in corpus.scene_graphs():
        scene_things.update(thing.name for thing in graph.objects)
        scenes[graph.image_id] = sorted({entity_key(thing.name) for thing in graph.objects})
    for row in corpus.rows():
        if not (program := gold_program(row)):
            continue
        question = split(row["question"])
        words.update(question)
        named = set[int]()
        for node, parts in program:
            mentions = [bounds for end in node.open_ends if (bounds := find_mention(question, parts[end]))]
            named.update(at for start, end in mentions for at in range(start, end + 1))
            if node.source == "I":
                scene_things.update([parts["a"], parts["b"]])
                scene_relations[parts["r"]] += 1
                continue
            if node.kind == "rb" or not (mentions or node.fed):
                other_things[parts["a"]] += 1
            if node.kind != "ab":
                relations[parts["r"]] += 1
                spelt[parts["r"]] += relation_words(parts["r"]) in " ".join(question)
        framing.update(word for at, word in enumerate(question) if at not in named)
    if not words:
        raise InputError("KM-net learns from questions with layouts, and these have none. See `hf-vqa generate`.")

    common = COMMON_RELATION_SHARE * relations.total()
    classes = Counter({name: count for name, count in relations.items() if count >= common or spelt[name] < count / 2})
    frames = (stem(word) for word, count in framing.items() if count >= max(MIN_FRAME_COUNT, words[word] / 4))
    wanted = [fact.subject for fact in read_facts(config.things_from)] if config.things_from else []
    in_scenes = _extended(config.scene_things, _ranked(scene_things), entity_key)
    others = [*(config.other_things or ()), *wanted, *_ranked(other_things)[:MAX_OTHER_THINGS]]
    lists = {
        "scene_things": in_scenes,
        "other_things": _extended(in_scenes, others if config.is_anchored else [], entity_key)[len(in_scenes) :],
        "scene_relations": _extended(config.scene_relations, _ranked(scene_relations), relation_key),
        "fact_relations": _extended(config.fact_relations, _ranked(classes), relation_key),
        "frame_words": sorted({*(config.frame_words or ()), *frames} - {""}),
    }
    return Survey([word for word in _ranked(words)[:MAX_WORDS] if words[word] >= MIN_WORD_COUNT], lists, scenes)


def question_tokenizer(words: list[str]) -> Any:
    """Keeps punctuation, which shows where a name ends."""
    tokenizer = word_tokenizer(words)
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer


def _ranked(counts: Counter[str]) -> list[str]:
    return [name for name, _ in counts.most_common()]


def _extended(names: list[str] | None, more: Iterable[str], key: Callable[[str], str]) -> list[str]:
    """Keeps the first wording of each entry."""
    first: dict[str, str] = {}
    for name in [*(names or ()), *more]:
        first.setdefault(key(name), name)
    return list(first.values())

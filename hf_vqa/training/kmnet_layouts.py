"""Sizing a KM-net for questions that have layouts: its words, its things and relations, and their text anchors."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hf_vqa.knowledge.entries import entity_key, relation_key, relation_words
from hf_vqa.knowledge.facts import read_facts
from hf_vqa.models.base import Corpus
from hf_vqa.models.kmnet import KmNetConfig, KmNetModel
from hf_vqa.models.kmnet.processing import SceneLabels, gold_program
from hf_vqa.models.kmnet.wording import find_mention
from hf_vqa.text.stems import split
from hf_vqa.vision.text_anchors import text_anchors

MIN_WORD_COUNT = 4  # rarer words teach the estimator what to do with unknown ones
MAX_WORDS = 20_000
MAX_OTHER_THINGS = 1_500
COMMON_RELATION_SHARE = 0.01  # a rarer relation is copied from the question, if that is how questions give it


class Survey(NamedTuple):
    words: list[str]
    settings: dict  # of the config; each list starts with what it already holds
    scenes: dict[str, SceneLabels]  # by image id


def survey_layouts(corpus: Corpus, config: KmNetConfig) -> Survey:
    words, scene_things, other_things, scene_relations, relations, spelt = (Counter[str]() for _ in range(6))
    scenes = {}
    for graph in corpus.scene_graphs():
        scene_things.update(thing.name for thing in graph.objects)
        keys = [entity_key(thing.name) for thing in graph.objects]
        triplets = {(keys[a], relation_key(r), keys[b]) for a, r, b in graph.relations if keys[a] != keys[b]}
        scenes[graph.image_id] = SceneLabels(sorted({*keys}), sorted(triplets))
    for row in corpus.rows():
        if not (program := gold_program(row)):
            continue
        question = split(row["question"])
        words.update(question)
        for node, parts in program:
            if node.source == "I":
                scene_things.update([parts["a"], parts["b"]])
                scene_relations[parts["r"]] += 1
                continue
            if node.kind == "rb" or not (node.fed or any(find_mention(question, parts[it]) for it in node.open_ends)):
                other_things[parts["a"]] += 1
            if node.kind != "ab":
                relations[parts["r"]] += 1
                spelt[parts["r"]] += relation_words(parts["r"]) in " ".join(question)

    common = COMMON_RELATION_SHARE * relations.total()
    classes = Counter({name: count for name, count in relations.items() if count >= common or spelt[name] < count / 2})
    wanted = [fact.subject for fact in read_facts(config.things_from)] if config.things_from else []
    in_scenes = extended(config.scene_things, ranked(scene_things), entity_key)
    others = [*(config.other_things or ()), *wanted, *ranked(other_things)[:MAX_OTHER_THINGS]]
    settings = {
        "scene_things": in_scenes,
        "other_things": extended(in_scenes, others if config.is_anchored else [], entity_key)[len(in_scenes) :],
        "scene_relations": extended(config.scene_relations, ranked(scene_relations), relation_key),
        "fact_relations": extended(config.fact_relations, ranked(classes), relation_key),
    }
    return Survey([word for word in ranked(words)[:MAX_WORDS] if words[word] >= MIN_WORD_COUNT], settings, scenes)


def anchor_things(model: KmNetModel, earlier: KmNetModel | None, corpus: Corpus) -> None:
    """Gives each thing its name's text anchor, and centres a new model's features."""
    attention, ids = model.entry_attention, model.lexicon.things.ids
    known = earlier.lexicon.things.ids if earlier else {}
    if earlier:  # new scene things go before the other things, so anchors move
        attention.anchors[[ids[key] for key in known]] = earlier.entry_attention.anchors[1:].cpu()
    else:
        attention.region_centring.fit(corpus.region_sample)
    if model.config.is_anchored and (keys := [key for key in ids if key not in known]):
        anchors = text_anchors(corpus.spec)(keys)
        if not earlier:
            attention.text_centring.fit(anchors)
        attention.anchors[[ids[key] for key in keys]] = attention.text_centring(anchors)


def ranked(counts: Counter[str]) -> list[str]:
    return [name for name, _ in counts.most_common()]


def extended(names: list[str] | None, more: Iterable[str], key: Callable[[str], str]) -> list[str]:
    """Keeps the first wording of each entry."""
    first: dict[str, str] = {}
    for name in [*(names or ()), *more]:
        first.setdefault(key(name), name)
    return list(first.values())

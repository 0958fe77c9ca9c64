"""Making a KM-net for its training data. It learns from layouts where it can, and otherwise from the answers."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from itertools import chain
from typing import Any

import torch
from tokenizers import pre_tokenizers

from hf_vqa.errors import InputError
from hf_vqa.knowledge.sentences import CPU, TextModel
from hf_vqa.models.base import Corpus
from hf_vqa.models.kmnet import KmNetConfig, KmNetModel, KmNetProcessor
from hf_vqa.models.kmnet.configuration import LISTS, TAUGHT_LISTS
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.memory import FactMemory, Layer
from hf_vqa.models.kmnet.processing import gold_program
from hf_vqa.models.kmnet.retrieval import Library
from hf_vqa.models.vocabulary import word_tokenizer, words_of
from hf_vqa.text.word_ids import UNKNOWN_ID
from hf_vqa.training.kmnet_answers import fit_newest_gate, survey_answers
from hf_vqa.training.kmnet_layouts import anchor_things, survey_layouts
from hf_vqa.vision.spec import PIXELS
from hf_vqa.vision.text_anchors import has_text_tower

MEASURED = (*LISTS, *TAUGHT_LISTS, "sentence_encoder", "reader", "dag")


def new_kmnet(kind: Any, corpus: Corpus, settings: Mapping[str, Any]) -> tuple[KmNetModel, KmNetProcessor]:
    has_layouts = any(map(gold_program, corpus.rows()))
    config = kind.config_class.from_settings(
        {"feature_dropout": 0, **settings} if corpus.spec.backbone == PIXELS else settings,  # it has none to spare
        features=asdict(corpus.spec),
        feature_size=corpus.region_sample.shape[1],
        is_anchored=has_layouts and has_text_tower(corpus.spec),
        knows_layouts=has_layouts,
        taught_rounds=0,
        vocab_size=2,
        **dict.fromkeys(MEASURED),
    )
    return _built(kind, config, corpus, FactMemory(Layer(corpus.facts(), False)), has_layouts)


def grown_kmnet(model: KmNetModel, processor: KmNetProcessor, corpus: Corpus) -> tuple[KmNetModel, KmNetProcessor]:
    """Facts that come with a plain table are the user's own, and go before those that the model came with."""
    if corpus.spec != model.config.feature_spec:
        raise InputError(f"this KM-net sees through {model.config.feature_spec}, which training cannot change")
    from_layouts = bool(model.visual and not model.learner) and any(map(gold_program, corpus.rows()))
    if from_layouts:
        memory = FactMemory(Layer(chain(model.memory.shipped.facts, corpus.facts()), False), model.memory.added)
    else:
        memory = model.memory.with_facts(corpus.facts())
    return _built(type(model), deepcopy(model.config), corpus, memory, from_layouts, model, processor)


@torch.no_grad()
def _built(
    kind: Any,
    config: KmNetConfig,
    corpus: Corpus,
    memory: FactMemory,
    from_layouts: bool,
    earlier: KmNetModel | None = None,
    earlier_processor: KmNetProcessor | None = None,
) -> tuple[KmNetModel, KmNetProcessor]:
    if from_layouts:
        found = survey_layouts(corpus, config)
    elif not memory.layers:
        raise InputError("KM-net needs facts, and this data has none. Give them with --facts FILE.")
    else:
        encoder = TextModel(**config.sentence_encoder) if config.sentence_encoder else None
        library = Library(memory, Lexicon(config), encoder, earlier.device if earlier else CPU)
        found = survey_answers(corpus, config, library, earlier and earlier.reader)
    known = words_of(earlier_processor.tokenizer)[2:] if earlier_processor else []
    tokenizer = question_tokenizer(list(dict.fromkeys([*known, *found.words])))
    config.update({"vocab_size": len(tokenizer), "things_from": None, **found.settings})  # no local path is saved
    model = kind(config)
    model.memory = memory
    if earlier:
        if earlier.visual:
            model.estimator.encoder.embedding.weight[:] = earlier.estimator.encoder.embedding.weight[UNKNOWN_ID]
        model.inherit(earlier, {})
    if from_layouts:
        anchor_things(model, earlier, corpus)
    elif not (earlier and earlier.learner):
        model.learner.centring.fit(corpus.region_sample)
    if model.gates:
        fit_newest_gate(model, corpus)
    processor = KmNetProcessor(tokenizer, asdict(config.feature_spec))
    processor.use_labels(model.lexicon, found.scenes)
    return model, processor


def question_tokenizer(words: list[str]) -> Any:
    """Keeps punctuation, which shows where a name ends."""
    tokenizer = word_tokenizer(words)
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer

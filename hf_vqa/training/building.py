"""Making a model for its training data: a new one, or an earlier one grown to take what is new."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

from hf_vqa.concepts.building import build_label_space
from hf_vqa.errors import InputError
from hf_vqa.models.base import Corpus, VqaModel
from hf_vqa.models.classifier import ClassifierModel, ClassifierProcessor
from hf_vqa.models.classifier.anchors import fill_anchors
from hf_vqa.models.classifier.configuration import label_fields
from hf_vqa.models.dag.new_concepts import spelt_out
from hf_vqa.models.kmnet import KmNetModel
from hf_vqa.models.layers.photos import Centring
from hf_vqa.models.processing import VqaProcessor
from hf_vqa.models.vocabulary import count_words, word_tokenizer, words_of
from hf_vqa.pretrained import loading
from hf_vqa.training.corpus_counts import (
    choose_label_space,
    choose_word_vectors,
    count_corpus,
    first_word_vectors,
)
from hf_vqa.training.kmnet_building import grown_kmnet, new_kmnet
from hf_vqa.vision.text_anchors import text_anchors

MEASURED = ("group_names", "group_sizes", "text_config", "anchor_size")


def new_model(kind: Any, corpus: Corpus, settings: Mapping[str, Any]) -> tuple[VqaModel, VqaProcessor]:
    """An untrained model of the class `kind`, and its processor."""
    if issubclass(kind, KmNetModel):
        return new_kmnet(kind, corpus, settings)
    if not issubclass(kind, ClassifierModel):
        return kind.for_corpus(corpus, settings)
    sizes = {"features": asdict(corpus.spec), "feature_size": corpus.region_sample.shape[1], "vocab_size": 2}
    config = kind.config_class.from_settings(settings, **sizes, **dict.fromkeys(MEASURED))
    counts = count_corpus(corpus, config)
    space = choose_label_space(counts.answers, config, corpus)
    words = list(dict.fromkeys([*counts.words, *count_words(space.concepts)]))[: config.max_words]
    config.word_vectors = choose_word_vectors(config.word_vectors, corpus.spec)
    pretrained, vectors = None, None
    if config.text_encoder:
        tokenizer, pretrained = _load_text_encoder(config.text_encoder)
        config.text_config = pretrained.config.to_diff_dict()
    else:
        tokenizer, vectors = word_tokenizer(words), first_word_vectors(config.word_vectors, words)
        config.word_size = config.word_size if vectors is None else vectors.shape[1]
    anchors = text_anchors(corpus.spec)([*words, *space.concepts]) if config.is_anchored else None
    config.update({"vocab_size": len(tokenizer), **label_fields(space)})
    config.anchor_size = None if anchors is None else anchors.shape[1]
    if getattr(config, "is_pretrained", False):
        config.update({"corrections": 1, "answer_prior": 0} | spelt_out(config, space))
    for name in ("word_vectors", "label_space", "text_encoder"):  # a saved model holds no local paths
        if (value := getattr(config, name)) and Path(value).exists():
            setattr(config, name, Path(value).name)

    model = kind(config)
    _centre_regions(model, corpus)
    with torch.no_grad():
        uses = torch.tensor([counts.answers.get(concept, 0) for _, concept in model.slots])
        model.slot_bias.copy_(config.answer_prior * (uses + 0.5).log())
        for encoder in model.question_encoders:
            if pretrained is not None:
                encoder.pretrained.load_state_dict(pretrained.state_dict(), strict=False)  # less its pooler
            elif vectors is not None:
                encoder.embedding.weight.copy_(vectors)
            elif anchors is not None:
                encoder.embedding.weight.zero_()  # it only adds to what the anchors say
            if anchors is not None:
                encoder.centring.fit(anchors)
    fill_anchors(model, tokenizer, words)
    return model, classifier_processor(model, tokenizer)


def grown_model(model: Any, processor: Any, corpus: Corpus) -> tuple[VqaModel, VqaProcessor]:
    """A trained model, extended for further training. One with a pretrained grounding gains a new correction."""
    if isinstance(model, KmNetModel):
        return grown_kmnet(model, processor, corpus)
    if not isinstance(model, ClassifierModel):
        return model.grown(processor, corpus)
    config, tokenizer = model.config, processor.tokenizer
    counts = count_corpus(corpus, config)
    if not config.text_encoder:
        tokenizer = word_tokenizer(list(dict.fromkeys([*words_of(tokenizer)[2:], *counts.words])))
    space = build_label_space(counts.answers, model.label_space)
    changes: dict[str, Any] = {"vocab_size": len(tokenizer)}
    if getattr(config, "is_pretrained", False):
        changes |= {"corrections": config.corrections + 1, "features": asdict(corpus.spec), **spelt_out(config, space)}
    grown = model.with_label_space(space, **changes)
    if "corrections" in changes:
        _centre_regions(grown.networks[-1], corpus)
    fill_anchors(grown, tokenizer, counts.words)
    return grown, classifier_processor(grown, tokenizer)


def classifier_processor(model: ClassifierModel, tokenizer: Any) -> ClassifierProcessor:
    anchors_new_words = model.config.is_anchored and not model.config.text_encoder
    processor = ClassifierProcessor(tokenizer, asdict(model.config.feature_spec), anchors_new_words)
    processor.use_labels(model.config.label2id)
    return processor


def _centre_regions(model: torch.nn.Module, corpus: Corpus) -> None:
    for name, module in model.named_modules():
        if isinstance(module, Centring) and name.split(".")[-2:] in (["centring"], ["grounding", "centring"]):
            module.fit(corpus.region_sample)


def _load_text_encoder(name: str) -> tuple[Any, Any]:
    with loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True)
        encoder = AutoModel.from_pretrained(name, use_safetensors=True)
    if tokenizer.pad_token_id != 0:
        raise InputError(f"{name}: only BERT-style text encoders, which pad with 0, work")
    tokenizer.backend_tokenizer.no_padding()
    return tokenizer, encoder

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from hf_vqa.concepts.building import build_label_space
from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.errors import InputError
from hf_vqa.models.base import Answer, Corpus, VqaModel
from hf_vqa.models.classifier.building import choose_label_space, choose_word_vectors, first_word_vectors, survey
from hf_vqa.models.classifier.configuration import ClassifierConfig, label_fields
from hf_vqa.models.classifier.processing import ClassifierProcessor
from hf_vqa.models.layers.photos import Centring, SharedDropout
from hf_vqa.models.layers.questions import QuestionEncoder
from hf_vqa.models.layers.transfer import Array
from hf_vqa.models.processing import Row
from hf_vqa.models.vocabulary import count_words, word_tokenizer, words_of
from hf_vqa.pretrained import loading
from hf_vqa.vision.regions import Regions
from hf_vqa.vision.text_anchors import text_anchors

IMPOSSIBLE = -1e4  # the log-probability of a slot that cannot be the answer; it fits half precision


def sparse_labels(labels: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Ids and their weights, from those or from (questions, slots) soft targets."""
    if not (isinstance(labels, Tensor) and labels.is_floating_point()):
        return labels, weights
    targets, ids = labels.topk(max(1, int(labels.count_nonzero(-1).max())))
    return ids.where(targets > 0, -100), targets


class ClassifierModel(VqaModel):
    """A tensor with a row for each slot has "slot_" in its name, which is how a model grows."""

    config: ClassifierConfig
    training_defaults: ClassVar[dict[str, Any]] = {"derived_questions": 1}

    def __init__(self, config: ClassifierConfig, bidirectional: bool = False) -> None:
        super().__init__(config)
        self.label_space = config.get_label_space()
        self.slots = [(name, concept) for name, concepts in self.label_space.groups.items() for concept in concepts]
        self.centring = Centring(config.feature_size)
        self.region_dropout = SharedDropout(config.feature_dropout)
        self.question_encoder = QuestionEncoder(config, bidirectional)

    @property
    def slot_bias(self) -> Tensor:
        """(slots,) the output layer's bias."""
        raise NotImplementedError

    @classmethod
    def for_corpus(cls, corpus: Corpus, settings: Mapping[str, Any]) -> tuple[Self, ClassifierProcessor]:
        measured = dict.fromkeys(["group_names", "group_sizes", "text_config"]) | {"vocab_size": 2}
        config = cls.config_class.from_settings(
            settings, features=asdict(corpus.spec), feature_size=corpus.region_sample.shape[1], **measured
        )
        found = survey(corpus, config)
        space = choose_label_space(found.answers, config, corpus)
        words = list(dict.fromkeys([*found.words, *count_words(space.concepts)]))[: config.max_words]
        config.word_vectors = choose_word_vectors(config.word_vectors, corpus.spec)
        pretrained, vectors = None, None
        if config.text_encoder:
            with loading(config.text_encoder):
                tokenizer = AutoTokenizer.from_pretrained(config.text_encoder, split_special_tokens=True)
                pretrained = AutoModel.from_pretrained(config.text_encoder, use_safetensors=True)
            if tokenizer.pad_token_id != 0:
                raise InputError(f"{config.text_encoder}: only BERT-style text encoders, which pad with 0, work")
            tokenizer.backend_tokenizer.no_padding()
            config.text_config = pretrained.config.to_diff_dict()
        else:
            tokenizer, vectors = word_tokenizer(words), first_word_vectors(config.word_vectors, words)
            config.word_size = config.word_size if vectors is None else vectors.shape[1]
        config.update({"vocab_size": len(tokenizer), **label_fields(space)})
        for name in ("word_vectors", "label_space", "text_encoder"):  # a saved model holds no local paths
            if (value := getattr(config, name)) and Path(value).exists():
                setattr(config, name, Path(value).name)

        model = cls(config)
        model.centring.fit(corpus.region_sample)
        encoder = model.question_encoder
        with torch.no_grad():
            counts = torch.tensor([found.answers.get(concept, 0) for _, concept in model.slots])
            model.slot_bias.copy_(config.answer_prior * (counts + 0.5).log())
            if pretrained is not None and encoder.pretrained is not None:
                encoder.pretrained.load_state_dict(pretrained.state_dict(), strict=False)  # less its pooler
            elif vectors is not None:
                encoder.embedding.weight.copy_(vectors)
            elif config.is_anchored:
                encoder.embedding.weight.zero_()  # it only adds to what the anchors say
        if config.is_anchored:
            encoder.centring.fit(text_anchors(corpus.spec)([*words, *space.concepts]))
        model._anchor(tokenizer, words)
        return model, model._processor(tokenizer)

    def grown(self, processor: ClassifierProcessor, corpus: Corpus) -> tuple[Self, ClassifierProcessor]:
        found = survey(corpus, self.config)
        tokenizer = processor.tokenizer
        if not self.config.text_encoder:
            tokenizer = word_tokenizer(list(dict.fromkeys([*words_of(tokenizer)[2:], *found.words])))
        model = self.with_label_space(build_label_space(found.answers, self.label_space), len(tokenizer))
        model._anchor(tokenizer, found.words)
        return model, model._processor(tokenizer)

    @torch.no_grad()
    def with_label_space(self, space: LabelSpace, vocab_size: int | None = None) -> Self:
        """A copy for a label space that extends this one's. Words and groups are only ever added at the end."""
        config = deepcopy(self.config)
        config.update({"vocab_size": vocab_size or config.vocab_size, **label_fields(space)})
        model = type(self)(config).to(self.device, self.dtype).train(self.training)
        new_slot = {slot: at for at, slot in enumerate(model.slots)}
        kept_slots = [new_slot[slot] for slot in self.slots]
        if not config.text_encoder:
            model.question_encoder.embedding.weight[:] = self.question_encoder.embedding.weight[1]  # as if unknown
        tensors = model.state_dict()
        for name, old in self.state_dict().items():
            tensors[name][... if old.ndim == 0 else kept_slots if "slot_" in name else slice(len(old))] = old
        return model

    def _anchor(self, tokenizer: Any, words: list[str]) -> None:
        """Fills in the text tower's vectors for those of `words` that are tokens."""
        if self.config.is_anchored:
            vocabulary = tokenizer.get_vocab()
            texts = {vocabulary[word]: word for word in words if word in vocabulary}
            self._fill_anchors(self.question_encoder.anchors, texts)

    def _fill_anchors(self, anchors: Tensor, texts: Mapping[int, str]) -> None:
        """Embeds the texts of those rows that are still zero. All of a large model's would take many minutes."""
        is_filled = anchors.any(-1).tolist()
        if new := {row: text for row, text in texts.items() if not is_filled[row]}:
            anchors[list(new)] = self.anchors_of(list(new.values()))

    def anchors_of(self, texts: Sequence[str]) -> Tensor:
        """(texts, features) unit vectors, comparable with centred regions."""
        return self.question_encoder.centring(text_anchors(self.config.feature_spec)(texts))

    def _processor(self, tokenizer: Any) -> ClassifierProcessor:
        anchors_new_words = self.config.is_anchored and not self.config.text_encoder
        processor = ClassifierProcessor(tokenizer, asdict(self.config.feature_spec), anchors_new_words)
        processor.use_labels(self.config.label2id)
        return processor

    def learning_rate_factor(self, parameter_name: str) -> float:
        return 0.04 if ".pretrained." in parameter_name else 1.0

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        """Also writes the label space in its editable form."""
        self.label_space.save(Path(save_directory, "label_space.json"))
        super().save_pretrained(save_directory, **kwargs)

    def answer(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int = 1
    ) -> list[list[Answer]]:
        output = self(*regions, photo_index, **processor.encode(rows), **self._answer_options(rows, top_k))
        repeats = len(self.slots) - len(self.label_space.concepts)  # a concept in several groups is listed once
        if top_k == 1:
            best = output.logits.max(-1, keepdim=True)
        else:
            best = output.logits.topk(min(top_k + repeats, len(self.slots)))
        boxes = [None] * len(rows)
        if output.attention is not None:
            attended = regions.region_boxes[torch.as_tensor(photo_index), output.attention.argmax(-1)]
            boxes = attended.cpu().double().round(decimals=4).tolist()
        results = []
        for slots, scores, box in zip(best.indices.tolist(), best.values.float().exp().tolist(), boxes, strict=True):
            answers: dict[str, Answer] = {}
            for slot, score in zip(slots, scores, strict=True):
                group, concept = self.slots[slot]
                if not answers or (score > 0 and len(answers) < top_k and concept not in answers):
                    answers[concept] = {"answer": concept, "score": score, "group": group, "box": box}
            results.append(list(answers.values()))
        return results

    def _answer_options(self, rows: Sequence[Row], top_k: int) -> dict[str, Any]:
        """Further arguments of `forward` when answering."""
        return {}

"""Encoding a question: a GRU over word embeddings, or a pretrained text model."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel

from hf_vqa.models.layers.photos import Centring
from hf_vqa.models.layers.recurrence import read_packed, read_prefixes
from hf_vqa.models.layers.transfer import Array, on_device, on_host

INPUT_LENGTH = 16.0  # unit vectors are stretched to this before a linear layer, so that it learns at the usual rate


class Question(NamedTuple):
    summary: Tensor  # (questions, hidden)
    words: Tensor  # (questions, words, hidden); padding holds any values
    mask: Tensor  # (questions, words)
    anchors: Tensor | None  # (questions, words, features): the words in the regions' space


class QuestionEncoder(nn.Module):
    def __init__(self, config: Any, bidirectional: bool = False) -> None:
        super().__init__()
        self.vocab_size = config.vocab_size
        self.dropout = nn.Dropout(config.dropout)
        self.is_anchored = config.is_anchored
        if config.is_anchored:
            self.centring = Centring(config.feature_size)
            self.anchors = nn.Buffer(torch.zeros(config.vocab_size, config.feature_size))
        self.pretrained = None
        if config.text_config:
            self.pretrained = AutoModel.from_config(AutoConfig.for_model(**config.text_config), dtype=torch.float32)
            self.pretrained.pooler = None
            self.projection = nn.Linear(self.pretrained.config.hidden_size, config.hidden_size)
            return
        self.embedding = nn.Embedding(config.vocab_size, config.word_size)
        if config.is_anchored:
            self.projection = nn.Linear(config.feature_size, config.word_size)
        width = config.hidden_size // (1 + bidirectional)
        recurrence = nn.LSTM if bidirectional else nn.GRU  # MAC's baseline reads both ways
        self.recurrence = recurrence(config.word_size, width, batch_first=True, bidirectional=bidirectional)

    def forward(self, input_ids: Array, new_word_anchors: Tensor | None = None) -> Question:
        """`input_ids` is (questions, words), padded with 0. Ids past the vocabulary index `new_word_anchors`."""
        device, ids = next(self.parameters()).device, on_host(input_ids)
        distinct, word_at = np.unique(
            ids, return_inverse=True
        )  # a batch has few distinct words; each is embedded once
        is_new = distinct >= self.vocab_size
        known = on_device(np.where(is_new, 1, distinct), device)
        places, mask = on_device(word_at.reshape(ids.shape), device), on_device(ids != 0, device)
        table = anchors = None
        if self.is_anchored:
            table = self.anchors[known]
            if new_word_anchors is not None and is_new.any():
                table[-is_new.sum() :] = self.centring(new_word_anchors[distinct[is_new] - self.vocab_size])
            anchors = functional.embedding(places, table)
        if self.pretrained is not None:
            words = self.projection(self.pretrained(known[places], mask).last_hidden_state) * mask[..., None]
            return Question(self.dropout(words.sum(1) / mask.sum(1, keepdim=True)), words, mask, anchors)
        embedded = self.embedding(known)
        if table is not None:
            embedded = embedded + self.projection(table * INPUT_LENGTH)
        read = read_prefixes if device.type == "cpu" and isinstance(self.recurrence, nn.GRU) else read_packed
        words, summary = read(self.recurrence, embedded, word_at.reshape(ids.shape), (ids != 0).sum(1))
        if embedded.shape[-1] == words.shape[-1] and self.is_anchored:
            words = words + functional.embedding(places, embedded)
        return Question(self.dropout(summary), words, mask, anchors)

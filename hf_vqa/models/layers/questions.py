"""Encoding a question: a GRU over word embeddings, or a pretrained text model."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence
from transformers import AutoConfig, AutoModel

from hf_vqa.models.layers.photos import Centring
from hf_vqa.models.layers.transfer import Array, on_device, on_host

INPUT_LENGTH = 16.0  # unit vectors are stretched to this before a linear layer, so that it learns at the usual rate


class Question(NamedTuple):
    summary: Tensor  # (questions, hidden)
    words: Tensor  # (questions, words, hidden)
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
        lengths = torch.from_numpy((on_host(input_ids) != 0).sum(1))
        ids = on_device(input_ids, next(self.parameters()).device)
        mask, known_ids = ids != 0, ids.where(ids < self.vocab_size, 1)
        anchors = None
        if self.is_anchored:
            anchors = self.anchors[known_ids]
            if new_word_anchors is not None:
                is_new = ids >= self.vocab_size
                anchors[is_new] = self.centring(new_word_anchors)[ids[is_new] - self.vocab_size]
        if self.pretrained is not None:
            words = (
                self.projection(self.pretrained(known_ids, attention_mask=mask).last_hidden_state) * mask[..., None]
            )
            return Question(self.dropout(words.sum(1) / mask.sum(1, keepdim=True)), words, mask, anchors)

        # The packed order is worked out on the host, and padding is never embedded.
        order = pack_padded_sequence(torch.arange(ids.numel()).view(ids.shape), lengths, True, enforce_sorted=False)
        positions = on_device(order.data, ids.device)
        embedded = self.embedding(known_ids.flatten()[positions])
        if anchors is not None:
            embedded = embedded + self.projection(self.dropout(anchors.flatten(0, 1)[positions] * INPUT_LENGTH))
        states, last = self.recurrence(nn.utils.rnn.PackedSequence(embedded, order.batch_sizes))
        last = torch.cat([*last[0]], -1) if isinstance(last, tuple) else last[0]
        read = states.data + embedded if embedded.shape == states.data.shape else states.data
        words = read.new_zeros(ids.numel(), read.shape[-1]).index_copy(0, positions, read).view(*ids.shape, -1)
        summary = last.index_select(0, on_device(order.unsorted_indices, ids.device))  # type: ignore[arg-type]
        return Question(self.dropout(summary), words, mask, anchors)

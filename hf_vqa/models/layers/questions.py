"""Encoding a question: a recurrent layer over word embeddings, or a pretrained text model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel

from hf_vqa.models.layers.photos import Centring, PhotoLayout, as_autocast
from hf_vqa.models.layers.recurrence import PrefixTree, last_states, mirrored, read_padded, read_tree
from hf_vqa.text.word_ids import UNKNOWN_ID

INPUT_LENGTH = 16.0  # unit vectors are stretched to this before a linear layer, so that it learns at the usual rate


class QuestionTokens(NamedTuple):
    """A question encoder's input."""

    ids: Tensor  # (questions, words), padded on the right with 0
    new_word_anchors: Tensor | None = None  # (new words, anchor) for the ids past the vocabulary's end
    tree: PrefixTree | None = None  # from the collator, where it saves work


class WordAnchors(NamedTuple):
    """The questions' words as the backbone's text tower embeds them. With a tree, a word is not copied for each use.

    Example:
        matches = question.anchors.against(regions, layout)
    """

    vectors: Tensor  # (questions, words, anchor), or with a tree (distinct words, anchor)
    tree: PrefixTree | None

    def against(self, regions: Tensor, layout: PhotoLayout) -> Tensor:
        """(photos, regions, anchor) to (questions, words, regions) dot products."""
        if self.tree is None:
            return layout.matmul(self.vectors, regions.mT)
        products = torch.bmm(functional.embedding(self.tree.photo_words, self.vectors), regions.mT)
        return functional.embedding(self.tree.photo_word_at, products.flatten(0, 1))

    def weighted_sum(self, weights: Tensor) -> Tensor:
        """(questions, words) to (questions, anchor)."""
        if self.tree is None:
            return (weights[:, None] @ self.vectors)[:, 0]
        of_distinct = weights.new_zeros(weights.shape[0], self.vectors.shape[0])
        return of_distinct.scatter_add(1, self.tree.word_at, weights) @ self.vectors


class Question(NamedTuple):
    """A question encoder's output."""

    summary: Tensor  # (questions, hidden)
    words: Tensor  # (questions, words, hidden); padding holds any values
    mask: Tensor  # (questions, words)
    anchors: WordAnchors | None
    nodes: tuple[Tensor, Tensor] | None = None  # the distinct rows of `words`, and each word's index among them

    def through(self, layer: Callable[[Tensor], Tensor]) -> Tensor:
        """`layer(words)`, with no work on padding or on shared openings where the collator has found them."""
        return layer(self.words) if self.nodes is None else functional.embedding(self.nodes[1], layer(self.nodes[0]))


class QuestionEncoder(nn.Module):
    """The GRU of DAG and Bottom-Up, MAC's two-way LSTM, or the `text_encoder` that the config names.

    Example:
        question = QuestionEncoder(config)(QuestionTokens(input_ids))
    """

    def __init__(self, config: Any, bidirectional: bool = False) -> None:
        super().__init__()
        self.vocab_size, self.hidden_size = config.vocab_size, config.hidden_size
        self.dropout = nn.Dropout(config.dropout)
        self.is_anchored = config.is_anchored
        if config.is_anchored:
            self.centring = Centring(config.anchor_width)
            self.anchors = nn.Buffer(torch.zeros(config.vocab_size, config.anchor_width))
        self.pretrained = None
        if config.text_config:
            self.pretrained = AutoModel.from_config(AutoConfig.for_model(**config.text_config), dtype=torch.float32)
            self.pretrained.pooler = None
            self.projection = nn.Linear(self.pretrained.config.hidden_size, config.hidden_size)
            return
        self.embedding = nn.Embedding(config.vocab_size, config.word_size)
        if config.is_anchored:
            self.projection = nn.Linear(config.anchor_width, config.word_size)
        kind, width = (nn.LSTM, config.hidden_size // 2) if bidirectional else (nn.GRU, config.hidden_size)
        self.recurrence: Any = kind(config.word_size, width, batch_first=True)
        self.backwards: Any = kind(config.word_size, width, batch_first=True) if bidirectional else None

    def forward(self, tokens: QuestionTokens) -> Question:
        mask, tree = tokens.ids != 0, tokens.tree
        ids = tokens.ids if tree is None else tree.words
        known = ids.masked_fill(ids >= self.vocab_size, UNKNOWN_ID)
        table = as_autocast(self._anchors(ids, known, tokens.new_word_anchors)) if self.is_anchored else None
        anchors = None if table is None else WordAnchors(table, tree)
        if self.pretrained is not None:
            words = self.projection(self.pretrained(tokens.ids, mask).last_hidden_state) * mask[..., None]
            return Question(self.dropout(words.sum(1) / mask.sum(1, keepdim=True)), words, mask, anchors)
        embedded = self.embedding(known)
        if table is not None:
            embedded = embedded + self.projection(table * INPUT_LENGTH)
        has_shortcut = self.is_anchored and embedded.shape[-1] == self.hidden_size
        if tree is not None and self.backwards is None:
            states = read_tree(self.recurrence, embedded, tree)
            summary = states.index_select(0, last_states(tree.node_at, mask))
            states = states + functional.embedding(tree.node_words, embedded) if has_shortcut else states
            words = functional.embedding(tree.node_at, states)
            return Question(self.dropout(summary), words, mask, anchors, (states, tree.node_at))
        inputs = embedded if tree is None else functional.embedding(tree.word_at, embedded)
        words = read_padded(self.recurrence, inputs)
        summary = last_states(words, mask)
        if self.backwards is not None:
            backwards = read_padded(self.backwards, mirrored(inputs, mask))
            words = torch.cat([words, mirrored(backwards, mask)], -1)
            summary = torch.cat([summary, last_states(backwards, mask)], -1)
        return Question(self.dropout(summary), words + inputs if has_shortcut else words, mask, anchors)

    def _anchors(self, ids: Tensor, known: Tensor, new_word_anchors: Tensor | None) -> Tensor:
        anchors = functional.embedding(known, self.anchors)
        if new_word_anchors is None:
            return anchors
        new = functional.embedding((ids - self.vocab_size).clamp(min=0), self.centring(new_word_anchors))
        return torch.where((ids >= self.vocab_size)[..., None], new, anchors)

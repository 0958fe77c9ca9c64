"""A small network that reads what kind of question was asked, and which of its words name things to look for."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.runtime.question_kinds import Alternative, Kind, Role, Scope, Side

HEADS = 4
NEIGHBOURS = 2  # on each side of a word, in each block's convolution


class ParserOutput(NamedTuple):
    kind_logits: Tensor  # (questions, kinds)
    scope_logits: Tensor  # (questions, scopes)
    side_logits: Tensor  # (questions, sides)
    needs_all_logits: Tensor  # (questions, 2): any of the targets, or all of them
    role_logits: Tensor  # (questions, words, roles); padding holds any values
    alternative_logits: Tensor  # (questions, words, 3); padding holds any values


class ParserBlock(nn.Module):
    """A convolution for word order, attention that fades with distance, and a feed-forward layer."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(3))
        self.convolution = nn.Linear((2 * NEIGHBOURS + 1) * size, size)
        self.queries_keys_values = nn.Linear(size, 3 * size)
        self.attended = nn.Linear(size, size)
        # Per head, for words behind and ahead. Heads start by looking back, ahead, nearby and everywhere.
        self.fading = nn.Parameter(torch.tensor([[0.1, 2.0], [2.0, 0.1], [0.3, 0.3], [0.0, 0.0]]))
        self.feed_forward = nn.Sequential(nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size))

    def forward(self, words: Tensor, mask: Tensor, distances: Tensor) -> Tensor:
        """`words` is (questions, words, hidden), `mask` (questions, words) and `distances` (words, words, 2)."""
        length = words.shape[1]
        padded = functional.pad(self.norms[0](words) * mask[..., None], (0, 0, NEIGHBOURS, NEIGHBOURS))
        windows = torch.cat([padded[:, at : at + length] for at in range(2 * NEIGHBOURS + 1)], dim=-1)
        words = words + functional.gelu(self.convolution(windows))

        projected = self.queries_keys_values(self.norms[1](words)).unflatten(-1, (3, HEADS, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).unbind()  # (questions, heads, words, hidden / heads)
        scores = queries @ keys.mT * queries.shape[-1] ** -0.5 - (distances @ self.fading.T).permute(2, 0, 1)
        attention = scores.masked_fill(~mask[:, None, None], -torch.inf).softmax(-1)
        words = words + self.attended((attention @ values).transpose(1, 2).flatten(2))
        return words + self.feed_forward(self.norms[2](words))


class QuestionParser(nn.Module):
    """Tags a question from frozen word-piece embeddings, which let it place nouns that it was never shown.

    `hidden_size` is a multiple of 4. `decode_parses` turns the output into phrases.

    Example:
        >>> parser = QuestionParser(word_size=768, hidden_size=128)
        >>> parser(torch.randn(2, 7, 768), torch.ones(2, 7)).role_logits.shape
        torch.Size([2, 7, 6])
    """

    def __init__(self, word_size: int = 768, hidden_size: int = 128, layers: int = 3) -> None:
        super().__init__()
        self.projection = nn.Sequential(
            nn.LayerNorm(word_size, elementwise_affine=False), nn.Linear(word_size, hidden_size)
        )
        self.blocks = nn.ModuleList(ParserBlock(hidden_size) for _ in range(layers))
        self.norm = nn.LayerNorm(hidden_size)
        self.question_sizes = [len(Kind), len(Scope), len(Side), 2]
        self.word_sizes = [len(Role), len(Alternative)]
        self.question_head = nn.Linear(2 * hidden_size, sum(self.question_sizes))
        self.word_head = nn.Linear(hidden_size, sum(self.word_sizes))

    def forward(self, word_embeddings: Tensor, attention_mask: Tensor) -> ParserOutput:
        """`word_embeddings` is (questions, words, word_size), from [CLS] to [SEP] and then any padding."""
        mask = attention_mask.bool()
        words = self.projection(word_embeddings.to(self.norm.weight.dtype))
        positions = torch.arange(words.shape[1], device=words.device)
        behind = positions[:, None] - positions
        distances = torch.stack([behind, -behind], dim=-1).clamp(min=0).to(words.dtype)
        for block in self.blocks:
            words = block(words, mask, distances)
        words = self.norm(words)
        strongest = words.masked_fill(~mask[..., None], -torch.inf).amax(1)
        about_question = self.question_head(torch.cat([words[:, 0], strongest], dim=-1))
        return ParserOutput(
            *about_question.split(self.question_sizes, -1), *self.word_head(words).split(self.word_sizes, -1)
        )

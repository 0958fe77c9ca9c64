"""Reading a question together with a fact, to tell what the fact does for it."""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from hf_vqa.knowledge.sentences import MOST_TOKENS, TextModel, load_text_model, load_tokenizer
from hf_vqa.models.layers.photos import IMPOSSIBLE
from hf_vqa.models.layers.zero import ZeroEmbedding
from hf_vqa.recent import Recent
from hf_vqa.text.inflection import plain_form
from hf_vqa.text.relations import relation_words
from hf_vqa.text.stems import stem

PART_TOKENS = 24  # of a fact's subject, relation or object
AT_ONCE = 16
REMEMBERED = 2**17
READ_WELL = math.log(0.05)  # a route that is read worse than this earns no credit in training
# A question's token is marked by where the fact has its word: nowhere (0), only as an end, or otherwise (1).
IN_SUBJECT, IN_OBJECT = 2, 3
OF_FACT = 4  # the first mark of a fact's tokens: two for each part, by whether the question has the word


class FactUse(IntEnum):
    """What a fact does for a question."""

    NOTHING = 0
    OBJECT = 1  # Where is the kettle kept?
    SUBJECT = 2  # What is kept in the shed?
    RELATION = 3  # What has the kettle to do with the shed?
    YES = 4  # Is the kettle kept in the shed?
    NO = 5  # Is the kettle kept in the loft?
    ANY = 6  # Is anything here kept in the shed?
    INNER_OBJECT = 7  # Who locks the place where the kettle is kept?
    INNER_SUBJECT = 8  # Who owns the thing that is kept in the shed?


class SeenEnd(IntEnum):
    """The end of a fact that the question takes to be in the photo."""

    NEITHER = 0
    SUBJECT = 1
    OBJECT = 2


class FactReadings(NamedTuple):
    """Log-probabilities for pairs of a question and a fact."""

    uses: Tensor  # (pairs, FactUse)
    unnamed: Tensor  # (pairs, 2): whether the photo or another query supplies the end that the question starts from
    seen: Tensor  # (pairs, SeenEnd)


class FactReading(NamedTuple):
    """One pair's row of each of the `FactReadings`."""

    uses: list[float]
    unnamed: list[float]
    seen: list[float]


class Pieces(NamedTuple):
    """A text's word pieces, less the opening and closing ones."""

    ids: list[int]
    stems: list[str]  # of the word that each is part of
    offsets: list[tuple[int, int]]


@lru_cache(maxsize=2**15)
def pieces_of(source: TextModel, text: str, most: int) -> Pieces:
    encoding: Any = load_tokenizer(source).encode(text, add_special_tokens=False)
    words = (text[slice(*encoding.word_to_chars(word))].lower() for word in encoding.word_ids[:most])
    return Pieces(encoding.ids[:most], [stem(plain_form(word)) for word in words], encoding.offsets[:most])


class LowRank(nn.Module):
    """A change to a frozen linear layer, which starts at zero (Hu et al. 2022).

    Example:
        outputs = LowRank(384, 384, 8)(frozen, inputs)
    """

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(inputs, rank, bias=False), ZeroEmbedding(outputs, rank)

    def forward(self, frozen: nn.Module, inputs: Tensor) -> Tensor:
        """(tokens, inputs) to (tokens, outputs)."""
        return frozen(inputs).addmm_(inputs @ self.down.weight.to(inputs).T, self.up.weight.to(inputs).T)


class AdaptedLayer(nn.Module):
    """Runs a frozen BERT layer, with a low-rank change to each of its linear maps.

    Example:
        states = AdaptedLayer(384, 8)(network.encoder.layer[0], states, hidden)
    """

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (LowRank(width, width, rank) for _ in range(4))
        self.widen, self.narrow = LowRank(width, 4 * width, rank), LowRank(4 * width, width, rank)

    def forward(self, frozen: Any, states: Tensor, hidden: Tensor) -> Tensor:
        """`states` is (texts, tokens, width), and `hidden` (texts, 1, 1, tokens) is added to the attention."""
        attention, flat = frozen.attention.self, states.flatten(0, 1)
        query, key, value = (
            getattr(self, name)(getattr(attention, name), flat)
            .view(*states.shape[:2], attention.num_attention_heads, -1)
            .transpose(1, 2)
            for name in ("query", "key", "value")
        )
        # Written out, since the fused attention's gradient is ten times slower in bfloat16 on a CPU.
        read = (query @ key.mT * query.shape[-1] ** -0.5 + hidden).softmax(-1) @ value
        read = self.output(frozen.attention.output.dense, read.transpose(1, 2).reshape(flat.shape))
        flat = frozen.attention.output.LayerNorm(flat + read)
        widened = functional.gelu(self.widen(frozen.intermediate.dense, flat))
        return frozen.output.LayerNorm(flat + self.narrow(frozen.output.dense, widened)).view(states.shape)


class FactReader(nn.Module):
    """A cross-encoder: a frozen pretrained text model, changed by a low-rank adapter.

    Each token is told its part of the pair and where the other side has its word. That tells Room 101 from 103, and
    "Does Ann manage Ben?" from "Does Ben manage Ann?".

    Example:
        readings = reader(reader.pair_tokens([("Who owns the kettle?", ("kettle", "belongs to", "Maria"))]))
    """

    def __init__(self, name: str, revision: str, width: int, layers: int, rank: int) -> None:
        super().__init__()
        self.source = TextModel(name, revision)
        self.layers = nn.ModuleList(AdaptedLayer(width, rank) for _ in range(layers))
        self.marks = ZeroEmbedding(OF_FACT + 6, width)
        self.head = nn.Linear(2 * width, len(FactUse) + 2 + len(SeenEnd))
        self.remembered: Recent[tuple[str, Sequence[str]], FactReading] = Recent(REMEMBERED)

    @torch.no_grad()
    def read(self, question: str, facts: Sequence[Sequence[str]]) -> list[FactReading]:
        """Readings are remembered, since a sheet asks one question of many photos."""
        readings = {fact: reading for fact in facts if (reading := self.remembered.get((question, fact)))}
        new = sorted({*facts} - readings.keys(), key=lambda fact: (sum(map(len, fact)), fact))
        for batch in (new[start : start + AT_ONCE] for start in range(0, len(new), AT_ONCE)):
            rows = (part.tolist() for part in self(self.pair_tokens([(question, fact) for fact in batch])))
            for fact, *parts in zip(batch, *rows, strict=True):
                readings[fact] = self.remembered[question, fact] = FactReading(*parts)
        return [readings[fact] for fact in facts]

    def question_tokens(self, questions: Sequence[str]) -> Tensor:
        """(questions, tokens, 2): ids and marks."""
        return self._tokens([[pieces_of(self.source, question, MOST_TOKENS)] for question in questions])

    def pair_tokens(self, pairs: Sequence[tuple[str, Sequence[str]]]) -> Tensor:
        """(pairs, tokens, 2): ids and marks."""
        return self._tokens(
            [
                [pieces_of(self.source, question, MOST_TOKENS)]
                + [pieces_of(self.source, part, PART_TOKENS) for part in (subject, relation_words(relation), object_)]
                for question, (subject, relation, object_) in pairs
            ]
        )

    def _tokens(self, texts: Sequence[Sequence[Pieces]]) -> Tensor:
        opening, closing = load_tokenizer(self.source).encode("").ids
        rows = []
        for question, *parts in texts:
            asked, stated = {*question.stems}, dict[str, int]()
            for part, mark in zip(parts, (IN_SUBJECT, 1, IN_OBJECT), strict=False):
                stated |= {word: 1 if word in stated else mark for word in part.stems}
            row = [(opening, 0), *((piece, stated.get(word, 0)) for piece, word in zip(*question[:2], strict=True))]
            row.append((closing, 0))
            for at, part in enumerate(parts):
                row += [(piece, OF_FACT + 2 * at + (word in asked)) for piece, word in zip(*part[:2], strict=True)]
            rows.append(torch.tensor(row + [(closing, OF_FACT + 4)] * bool(parts)))
        return pad_sequence(rows, batch_first=True).to(self.marks.weight.device)

    def states(self, tokens: Tensor) -> Tensor:
        """(texts, tokens, width)."""
        ids, marks = tokens.unbind(-1)
        network = load_text_model(self.source, ids.device)
        words = network.embeddings.word_embeddings(ids)
        states = network.embeddings(
            inputs_embeds=(words + self.marks(marks)).to(words), token_type_ids=(marks >= OF_FACT).long()
        )
        hidden = (ids == 0)[:, None, None].to(states) * IMPOSSIBLE
        for layer, frozen in zip(self.layers, network.encoder.layer, strict=True):
            states = layer(frozen, states, hidden)
        return states.to(self.head.weight)

    def forward(self, tokens: Tensor) -> FactReadings:
        states, mask = self.states(tokens), (tokens[..., :1] != 0)
        logits = self.head(torch.cat([states[:, 0], (states * mask).sum(1) / mask.sum(1)], 1)).float()
        return FactReadings(*(part.log_softmax(-1) for part in logits.split([len(FactUse), 2, len(SeenEnd)], 1)))

"""The query estimator (section IV-B). It points at entities instead of spelling them, so new ones work too."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.knowledge.layouts import SOURCES
from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.encoder import WordEncoder
from hf_vqa.models.kmnet.grammar import FIRST_NODES, SECOND_NODES, SHAPES, SLOTS
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.layers.photos import IMPOSSIBLE
from hf_vqa.models.layers.transfer import Array, on_device

IGNORED = -100
LONGEST_SPAN = 12  # words; a span's number is start * LONGEST_SPAN + length, and 0 stands for "not named"

# A shape's score is the sum of its nodes' scores, so a pair of nodes that training lacks can still be chosen.
_FIRST = [FIRST_NODES.index(shape[0]) + len(FIRST_NODES) * (len(shape) - 1) for shape in SHAPES]
_SECOND = [SECOND_NODES.index(shape[1]) + 1 if shape[1:] else 0 for shape in SHAPES]


class Estimate(NamedTuple):
    """All but the summary are log-probabilities."""

    summary: Tensor  # (questions, hidden): q of eq. 1
    shapes: Tensor  # (questions, shapes)
    spans: Tensor  # (questions, slots, spans)
    relations: dict[str, Tensor]  # for each source, (questions, slots, relations)

    def loss(self, labels: Tensor) -> Tensor:
        """`labels` is (questions, 1 + 3 * slots): the shape, then the spans, scene relations and fact relations."""
        shapes, *of_slots = labels.split([1, SLOTS, SLOTS, SLOTS], 1)
        scores = [self.shapes[:, None], self.spans, *self.relations.values()]
        losses = [
            functional.nll_loss(part.flatten(0, 1), wanted.flatten(), reduction="sum")
            for part, wanted in zip(scores, [shapes, *of_slots], strict=True)
        ]
        return torch.stack(losses).sum() / len(labels)


def span_number(start: int, end: int) -> int:
    return start * LONGEST_SPAN + end - start + 1 if end - start < LONGEST_SPAN else IGNORED


def span_bounds(number: int) -> tuple[int, int]:
    start, extra = divmod(number - 1, LONGEST_SPAN)
    return start, start + extra


class QueryEstimator(nn.Module):
    """Scores a question's layout: its shape, where its entities are named, and its relations (Cao et al. 2019).

    Example:
        estimate = QueryEstimator(config, Lexicon(config))(processor.input_ids(["What is on the desk?"]))
    """

    def __init__(self, config: KmNetConfig, lexicon: Lexicon) -> None:
        super().__init__()
        width = config.hidden_size
        self.encoder = None if config.reader else WordEncoder(config, width, config.encoder_layers)
        self.dropout = nn.Dropout(config.dropout)
        self.attention = nn.Linear(width, 2 * SLOTS)  # where each step's node and each step's relation are said
        self.first_node = nn.Linear(width, 2 * len(FIRST_NODES))
        self.second_node = nn.Linear(width, 1 + len(SECOND_NODES))
        self.edges = nn.Linear(width, 2 * SLOTS)
        self.unnamed = nn.Linear(width, SLOTS)
        self.relations = nn.ModuleDict({name: nn.Linear(width, len(lexicon.relations[name])) for name in SOURCES})

    def forward(self, input_ids: Array, states: Tensor | None = None) -> Estimate:
        """`input_ids` is (questions, words), padded with 0. A model with a reader gives its `states` of them."""
        ids = on_device(input_ids, self.edges.weight.device)
        words, padding = states if self.encoder is None else self.encoder(ids), (ids == 0)[..., None]
        assert words is not None
        weights = self.attention(words).masked_fill(padding, IMPOSSIBLE).softmax(1)
        nodes, relations = self.dropout(weights.transpose(1, 2) @ words).chunk(2, 1)  # (questions, slots, hidden)
        summary = self.dropout(words.masked_fill(padding, IMPOSSIBLE).amax(1))

        shapes = (
            self.first_node(nodes[:, 0] + summary)[:, _FIRST] + self.second_node(nodes[:, 1] + summary)[:, _SECOND]
        )
        starts, ends = self.edges(words).masked_fill(padding, IMPOSSIBLE).float().transpose(1, 2).chunk(2, 1)
        ends = functional.pad(ends, (0, LONGEST_SPAN - 1), value=IMPOSSIBLE).unfold(2, LONGEST_SPAN, 1)
        spans = torch.cat([self.unnamed(summary)[..., None].float(), (starts[..., None] + ends).flatten(2)], 2)
        return Estimate(
            summary,
            shapes.float().log_softmax(-1),
            spans.log_softmax(-1),
            {source: head(relations).float().log_softmax(-1) for source, head in self.relations.items()},
        )

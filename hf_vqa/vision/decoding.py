"""The likelihood that BLIP's decoder gives to whole names, found without knowing the list of names.

Scoring thousands of names one by one would take seconds. So the tree of all token sequences is explored wherever it is
likely, and its leaves are kept: finished names, and the beginnings of unlikely ones. Any name passes through at most
one leaf, which gives its likelihood or bounds it from above.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.vision.fusion import Fused, FusionEncoder

# These bound the work, and not the choice: a name past them still has its upper bound.
WORTH_FINISHING = 0.03  # the probability above which a beginning is followed
DEEPEST = 8  # tokens
LEAVES = 96
_MODULUS, _BASE = 2**47 - 115, 2**16 + 1  # a prime; the product with the base fits 64 bits

Tokens = tuple[int, ...]


class Decoded(NamedTuple):
    """What the decoder makes of one question."""

    first_state: Tensor  # (hidden,) from which it would choose its first token
    leaves: np.ndarray  # (leaves,) each one's number from `prefix_numbers`
    likelihoods: np.ndarray  # (leaves,) log-probabilities


class _Node(NamedTuple):
    question: int
    parent: int  # its place among the nodes one token shorter
    tokens: Tokens
    number: int
    likelihood: float


def prefix_numbers(tokens: Sequence[int]) -> list[int]:
    """A number for each beginning of the sequence, the whole included."""
    return list(accumulate(tokens, _extended, initial=0))[1:]


def _extended(number: int, token: int) -> int:
    return (number * _BASE + token + 1) % _MODULUS


def name_tokens(encoder: FusionEncoder, names: Sequence[str]) -> list[Tokens]:
    """As the decoder would write them: with the closing token, and without the opening one."""
    return [tuple(ids[1:]) for ids in encoder.tokenize(names)]


@torch.no_grad()
def decode(encoder: FusionEncoder, fused: Fused, wanted: Sequence[Sequence[Tokens]]) -> list[Decoded]:
    """Explores each question's tree. Its `wanted` names are followed to their ends, however unlikely."""
    decoder, end = _Decoder(encoder, fused), encoder.config.sep_token_id
    nodes = [_Node(question, 0, (), 0, 0.0) for question in range(len(wanted))]
    likely: list[dict[int, float]] = [{} for _ in wanted]
    exact: list[dict[int, float]] = [{} for _ in wanted]
    first_states = None
    while nodes:
        states, log_probabilities = decoder.step(nodes)
        first_states = states.cpu() if first_states is None else first_states
        depth = len(nodes[0].tokens)
        best = log_probabilities.topk(min(LEAVES // (1 + 5 * depth) + 1, log_probabilities.shape[1]))
        children = []
        for at, (node, tokens, values) in enumerate(
            zip(nodes, best.indices.tolist(), best.values.tolist(), strict=True)
        ):
            forced = sorted({name[depth] for name in wanted[node.question] if name[:depth] == node.tokens})
            steps = dict(zip(tokens, values, strict=True))
            if forced:
                steps |= zip(forced, log_probabilities[at, forced].tolist(), strict=True)
            for token, step in steps.items():
                number, likelihood = _extended(node.number, token), node.likelihood + step
                if token != end and (token in forced or (likelihood > _LOG_WORTH and depth < DEEPEST)):
                    children.append(_Node(node.question, at, (*node.tokens, token), number, likelihood))
                else:
                    (exact if token in forced else likely)[node.question][number] = likelihood
        nodes = children
    assert first_states is not None
    results = []
    for state, found, given in zip(first_states, likely, exact, strict=True):
        kept = given | dict(sorted(found.items(), key=lambda leaf: -leaf[1])[:LEAVES])
        results.append(Decoded(state, np.fromiter(kept, np.int64), np.fromiter(kept.values(), np.float32)))
    return results


_LOG_WORTH = float(np.log(WORTH_FINISHING))


class _Decoder:
    """Advances all the nodes of one depth by a token, keeping their ancestors' keys and values."""

    def __init__(self, encoder: FusionEncoder, fused: Fused) -> None:
        self.network: Any = encoder.network.text_decoder
        self.config, self.mask, self.layers = encoder.config, fused.mask, self.network.bert.encoder.layer
        attentions = [layer.crossattention.self for layer in self.layers]
        words, self.word_at = fused.states[fused.mask], (fused.mask.flatten().cumsum(0) - 1).view_as(fused.mask)
        self.words = [(attention.key(words), attention.value(words)) for attention in attentions]  # with no padding
        self.ancestors: list[tuple[Tensor, Tensor]] = []

    def step(self, nodes: Sequence[_Node]) -> tuple[Tensor, Tensor]:
        """The (nodes, hidden) states, and the next token's (nodes, vocabulary) log-probabilities."""
        heads, opening = self.config.num_attention_heads, (self.config.bos_token_id,)
        rows = [(node.question, node.parent, (node.tokens or opening)[-1], len(node.tokens)) for node in nodes]
        questions, parents, ids, positions = torch.tensor(rows, device=self.mask.device).T
        states, mask = self.network.bert.embeddings(ids[:, None], positions[:, None]), self.mask[questions]
        word_at = self.word_at[questions]
        lineage = []
        for depth, layer in enumerate(self.layers):
            own = layer.attention.self
            keys, values = own.key(states), own.value(states)
            if self.ancestors:
                keys, values = (
                    torch.cat([earlier.index_select(0, parents), new], 1)
                    for earlier, new in zip(self.ancestors[depth], (keys, values), strict=True)
                )
            lineage.append((keys, values))
            read = (
                _attend_once(own.query(states), keys, values, heads) if self.ancestors else values
            )  # one key takes all
            states = layer.attention.output(read, states)
            keys, values = (functional.embedding(word_at, part) for part in self.words[depth])
            read = _attend_once(layer.crossattention.self.query(states), keys, values, heads, mask)
            states = layer.feed_forward_chunk(layer.crossattention.output(read, states))
        self.ancestors = lineage
        return states[:, 0], self.network.cls(states[:, 0]).float().log_softmax(-1)


def _attend_once(query: Tensor, keys: Tensor, values: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """Attention of (nodes, 1, hidden) over (nodes, keys, hidden). A fused kernel's set-up costs more than this."""
    scores = (keys * query).unflatten(2, (heads, -1)).sum(3, dtype=torch.float32) * (keys.shape[2] // heads) ** -0.5
    weights = (scores if mask is None else scores.masked_fill(~mask[..., None], -torch.inf)).softmax(1)
    return (values.unflatten(2, (heads, -1)) * weights[..., None].to(values.dtype)).sum(1).flatten(1)[:, None]

"""The likelihood that BLIP's decoder gives to whole names, found without knowing the list of names.

Scoring thousands of names one by one would take seconds. So the tree of all token sequences is explored wherever it is
likely, and its leaves are kept: finished names, and the beginnings of unlikely ones. Any name passes through at most
one leaf, which gives its likelihood or bounds it from above.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from hf_vqa.vision.fusion import LANES, Fused, FusionEncoder
from hf_vqa.vision.packing import HIDDEN, Packing, in_pairs

# These bound the work, and not the choice: a name past them still has its upper bound.
WORTH_FINISHING = 0.03  # the probability above which a beginning is followed
DEEPEST = 8  # tokens
LEAVES = 96
NODES_AT_ONCE = 64  # of one question, since attention among them takes the square of their number
_MODULUS, _BASE = 2**47 - 115, 2**16 + 1  # a prime; the product with the base fits 64 bits

Tokens = tuple[int, ...]


class Decoded(NamedTuple):
    """What the decoder makes of one question."""

    first_state: np.ndarray  # (hidden,) from which it would choose its first token
    leaves: np.ndarray  # (leaves,) each one's number from `prefix_numbers`
    likelihoods: np.ndarray  # (leaves,) log-probabilities


def prefix_numbers(tokens: Sequence[int]) -> list[int]:
    """A number for each beginning of the sequence, the whole included."""
    return list(accumulate(tokens, _extended, initial=0))[1:]


def _extended(number: int, token: int) -> int:
    return (number * _BASE + token + 1) % _MODULUS


def name_tokens(encoder: FusionEncoder, names: Sequence[str]) -> list[Tokens]:
    """As the decoder would write them: with the closing token, and without the opening one."""
    return [tuple(ids[1:]) for ids in encoder.tokenize(names)]


class _Tree:
    """One question's search. The beginnings of wanted names are known at once, so they share a pass."""

    def __init__(self, wanted: Sequence[Tokens], closing_token: int) -> None:
        self.closing_token = closing_token
        self.forced: dict[Tokens, set[int]] = {(): set()}
        for name in wanted:
            for depth, token in enumerate(name):
                self.forced.setdefault(name[:depth], set()).add(token)
        self.unread = sorted(self.forced)  # a parent comes before its children
        self.reached: dict[Tokens, tuple[int, float]] = {(): (0, 0.0)}  # each one's number and log-likelihood
        self.likely: dict[int, float] = {}
        self.exact: dict[int, float] = {}

    def grow(self, beginning: Tokens, log_probabilities: np.ndarray, likeliest: np.ndarray) -> None:
        (number, likelihood), depth, forced = self.reached[beginning], len(beginning), self.forced.get(beginning, ())
        tokens = list(dict.fromkeys([*likeliest[: LEAVES // (1 + 5 * depth) + 1].tolist(), *sorted(forced)]))
        for token, step in zip(tokens, log_probabilities[tokens].tolist(), strict=True):
            child, total = _extended(number, token), likelihood + step
            if token != self.closing_token and (token in forced or (total > _LOG_WORTH and depth < DEEPEST)):
                self.reached[*beginning, token] = child, total
                if token not in forced:
                    self.unread.append((*beginning, token))
            else:
                (self.exact if token in forced else self.likely)[child] = total

    def leaves(self) -> tuple[np.ndarray, np.ndarray]:
        kept = self.exact | dict(sorted(self.likely.items(), key=lambda leaf: -leaf[1])[:LEAVES])
        return np.fromiter(kept, np.int64), np.fromiter(kept.values(), np.float32)


_LOG_WORTH = math.log(WORTH_FINISHING)


def decode(encoder: FusionEncoder, fused: Sequence[Fused], wanted: Sequence[Sequence[Tokens]]) -> list[Decoded]:
    """Explores each question's tree. Its `wanted` names are followed to their ends, however unlikely."""
    words = Packing.of([len(question.states) for question in fused], LANES)
    memory = encoder.networks.word_memory(in_pairs(np.concatenate([question.states for question in fused])))
    trees = [_Tree(names, encoder.settings.closing_token) for names in wanted]
    first_states: dict[int, np.ndarray] = {}
    while going := [at for at, tree in enumerate(trees) if tree.unread]:
        beginnings = [trees[at].unread[:NODES_AT_ONCE] for at in going]
        asked = [(at, beginning) for at, own in zip(going, beginnings, strict=True) for beginning in own]
        of_going = words._replace(rows=words.rows[going], mask=words.mask[going])
        results = _next_tokens(encoder, beginnings, of_going, memory)
        for at in going:
            del trees[at].unread[:NODES_AT_ONCE]
        for (at, beginning), state, log_probabilities, likeliest in zip(asked, *results, strict=False):
            first_states.setdefault(at, state)
            trees[at].grow(beginning, log_probabilities, likeliest)
    return [Decoded(first_states[at], *tree.leaves()) for at, tree in enumerate(trees)]


def _next_tokens(
    encoder: FusionEncoder, beginnings: Sequence[Sequence[Tokens]], words: Packing, memory: Sequence[Any]
) -> Sequence[np.ndarray]:
    """One pass of the decoder. Ancestors are read again, which costs little beside fetching the weights."""
    nodes = [sorted({it[:depth] for it in own for depth in range(len(it) + 1)}) for own in beginnings]
    packing = Packing.of([len(own) for own in nodes], LANES)
    length = packing.rows.shape[1]
    lineage, asked = np.full((len(nodes), 1, length, length), HIDDEN, np.float32), []
    for own, wanted, rows, bias in zip(nodes, beginnings, packing.rows, lineage, strict=True):
        place_of = {node: place for place, node in enumerate(own)}
        for node, place in place_of.items():
            bias[0, place, [place_of[node[:depth]] for depth in range(len(node) + 1)]] = 0
        asked += [rows[place_of[node]] for node in wanted]
    return encoder.networks.decoder(
        in_pairs([node[-1] if node else encoder.settings.opening_token for own in nodes for node in own]),
        in_pairs([len(node) for own in nodes for node in own]),
        packing.rows,
        in_pairs(packing.places),
        lineage,
        words.rows,
        words.bias(length),
        in_pairs(asked),
        *memory,
    )

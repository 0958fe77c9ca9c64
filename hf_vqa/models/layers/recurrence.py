"""Running a recurrent layer over questions that are padded on the right."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.layers.photos import PhotoGrid


class PrefixTree(NamedTuple):
    """A batch's questions as a tree, in which a shared opening such as "what color is the" appears once."""

    words: Tensor  # (distinct words,) their ids
    word_at: Tensor  # (questions, words) indices into `words`
    node_words: Tensor  # (nodes,) indices into `words`, depth after depth
    parents: list[Tensor]  # for each depth, (nodes of that depth,) indices among those of the depth before
    node_at: Tensor  # (questions, words)
    photo_words: Tensor  # (photos, the most on one) indices into `words`: the distinct ones asked about each photo
    photo_word_at: Tensor  # (questions, words) indices into the flattened `photo_words`

    @classmethod
    def of(cls, input_ids: np.ndarray, photo_index: np.ndarray, photos: int) -> "PrefixTree":
        """Lists are filled up to round lengths, since half precision on a CPU compiles a kernel for each new shape."""

        def filled(indices: np.ndarray) -> np.ndarray:
            return np.append(indices, np.zeros(-len(indices) % max(1, len(input_ids) // 16), np.int64))

        words, word_at = np.unique(input_ids, return_inverse=True)
        word_at, lengths = word_at.reshape(input_ids.shape), (input_ids != 0).sum(1)
        node_of = np.zeros(len(input_ids), np.int64)  # each question's node at the depth before
        parents: list[np.ndarray] = []
        node_words, node_at = [], np.zeros(input_ids.shape, np.int64)
        for depth in range(lengths.max()):
            going = lengths > depth
            nodes, node_of[going] = np.unique(node_of[going] * len(words) + word_at[going, depth], return_inverse=True)
            node_at[going, depth] = sum(map(len, parents)) + node_of[going]
            parents.append(filled(nodes // len(words)))
            node_words.append(filled(nodes % len(words)))
        pairs, pair_at = np.unique(photo_index[:, None] * len(words) + word_at, return_inverse=True)
        grid = PhotoGrid.of(pairs // len(words), photos)
        return cls(
            words=torch.from_numpy(filled(words)),
            word_at=torch.from_numpy(word_at),
            node_words=torch.from_numpy(np.concatenate(node_words)),
            parents=[torch.from_numpy(array) for array in parents],
            node_at=torch.from_numpy(node_at),
            photo_words=torch.from_numpy(pairs % len(words))[grid.questions],
            photo_word_at=grid.cells[torch.from_numpy(pair_at.reshape(input_ids.shape))],
        )


def read_padded(layer: nn.GRU | nn.LSTM, inputs: Tensor) -> Tensor:
    """(questions, words, width) to (questions, words, hidden), by the layer's own kernel."""
    if not torch.compiler.is_exporting():
        is_unrolled = torch.compiler.is_compiling() and isinstance(layer, nn.GRU)
        return _read_unrolled(layer, inputs) if is_unrolled else layer(inputs)[0]
    # An export of the kernel is fixed to one number of words, and that of a loop is not.
    weights: Any = layer.weight_ih_l0, layer.weight_hh_l0, layer.bias_ih_l0, layer.bias_hh_l0

    def step(at: Tensor, state: Tensor, cell: Tensor, states: Tensor) -> tuple[Tensor, ...]:
        word = inputs.index_select(1, at)[:, 0]
        if isinstance(layer, nn.LSTM):
            state, cell = torch.lstm_cell(word, (state, cell), *weights)
        else:
            state, cell = torch.gru_cell(word, state, *weights), cell.clone()
        return at + 1, state, cell, states.index_copy(1, at, state[:, None])

    state, cell = (inputs.new_zeros(inputs.shape[0], layer.hidden_size) for _ in range(2))
    start = inputs.new_zeros(1, dtype=torch.long), state, cell, inputs.new_zeros(*inputs.shape[:2], layer.hidden_size)
    return torch.while_loop(lambda at, *_: at[0] < inputs.shape[1], step, start)[-1]


def _read_unrolled(gru: Any, inputs: Tensor) -> Tensor:
    """`torch.compile` would break its graph at the kernel."""
    from_words = functional.linear(inputs, gru.weight_ih_l0, gru.bias_ih_l0)
    weight, bias = gru.weight_hh_l0.to(from_words.dtype), gru.bias_hh_l0.to(from_words.dtype)
    states = [from_words.new_zeros(inputs.shape[0], weight.shape[1])]
    for from_word in from_words.unbind(1):
        states.append(_next_state(from_word, states[-1], weight, bias))
    return torch.stack(states[1:], 1)


def read_tree(gru: nn.GRU, embedded: Tensor, tree: PrefixTree) -> Tensor:
    """(distinct words, width) embeddings to (nodes, hidden). On a CPU, this leaves about a third of the arithmetic."""
    word_weight, weight, word_bias, bias = gru.all_weights[0]
    from_words = functional.linear(embedded, word_weight, word_bias)
    states = [from_words.new_zeros(1, gru.hidden_size)]
    state_weight, state_bias = weight.to(from_words.dtype), bias.to(from_words.dtype)
    inputs = functional.embedding(tree.node_words, from_words).split([len(parents) for parents in tree.parents])
    for from_word, parents in zip(inputs, tree.parents, strict=True):
        states.append(_next_state(from_word, states[-1].index_select(0, parents), state_weight, state_bias))
    return torch.cat(states[1:])


def _next_state(from_word: Tensor, previous: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """One step of a GRU, from the (rows, 3 * hidden) projection of its input."""
    sizes = [2 * previous.shape[1], previous.shape[1]]
    word_gates, word_news = from_word.split(sizes, 1)
    state_gates, state_news = functional.linear(previous, weight, bias).split(sizes, 1)
    reset, update = (word_gates + state_gates).sigmoid().chunk(2, 1)
    return torch.lerp(torch.addcmul(word_news, reset, state_news).tanh(), previous, update)


def mirrored(states: Tensor, mask: Tensor) -> Tensor:
    """Each question's (questions, words, width) words in reverse order, with the padding still last."""
    places, lengths = torch.arange(mask.shape[1], device=mask.device), mask.sum(1, keepdim=True)
    return states.gather(1, torch.where(mask, lengths - 1 - places, places)[..., None].expand_as(states))


def last_states(states: Tensor, mask: Tensor) -> Tensor:
    """(questions, words, ...) to (questions, ...)."""
    return states[torch.arange(mask.shape[0], device=mask.device), mask.sum(1) - 1]

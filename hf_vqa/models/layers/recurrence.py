"""Two ways to run a recurrent layer over questions, with equal results and no work spent on padding.

Each takes (distinct words, width) embeddings, (questions, words) indices into them and (questions,) lengths. Each
returns the (questions, words, hidden) states and the (questions, hidden) last ones.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from hf_vqa.models.layers.transfer import on_device


def read_packed(layer: nn.RNNBase, embedded: Tensor, words: np.ndarray, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
    """The layer's own kernel, which is the quickest on a GPU."""
    positions = torch.arange(words.size).view(words.shape)
    order = pack_padded_sequence(positions, torch.from_numpy(lengths), batch_first=True, enforce_sorted=False)
    inputs = functional.embedding(on_device(words.ravel()[order.data.numpy()], embedded.device), embedded)
    states, last = layer(PackedSequence(inputs, order.batch_sizes))
    last = torch.cat([*last[0]], -1) if isinstance(last, tuple) else last[0]  # an LSTM here reads both ways
    state_at = np.zeros(words.size, np.int64)
    state_at[order.data.numpy()] = np.arange(len(inputs))
    question_at = on_device(order.unsorted_indices, embedded.device)  # type: ignore[arg-type]
    return functional.embedding(on_device(state_at.reshape(words.shape), embedded.device), states.data), last[
        question_at
    ]


def read_prefixes(gru: nn.RNNBase, embedded: Tensor, words: np.ndarray, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
    """Reads a shared opening such as "what color is the" once, and projects each distinct word once.

    On a CPU, where arithmetic is the cost, this leaves about a third of it.
    """
    word_weight, weight, word_bias, bias = gru.all_weights[0]
    from_words = functional.linear(embedded, word_weight, word_bias)
    prefix_of = np.zeros(len(words), np.int64)  # each question's row among the previous position's states
    parents, word_ids, state_at = [], [], np.zeros(words.shape, np.int64)
    sizes: list[int] = []
    for position in range(lengths.max()):
        going = lengths > position
        prefixes, prefix_of[going] = np.unique(
            prefix_of[going] * len(embedded) + words[going, position], return_inverse=True
        )
        state_at[going, position] = sum(sizes) + prefix_of[going]
        parents.append(torch.from_numpy(prefixes // len(embedded)))
        word_ids.append(prefixes % len(embedded))
        sizes.append(len(prefixes))
    width, states = gru.hidden_size, [from_words.new_zeros(1, gru.hidden_size)]
    state_weight, state_bias = weight.to(from_words.dtype), bias.to(from_words.dtype)
    inputs = functional.embedding(torch.from_numpy(np.concatenate(word_ids)), from_words).split(sizes)
    for from_word, parent in zip(inputs, parents, strict=True):
        previous = states[-1].index_select(0, parent)
        word_gates, word_news = from_word.split([2 * width, width], 1)
        state_gates, state_news = functional.linear(previous, state_weight, state_bias).split([2 * width, width], 1)
        reset, update = (word_gates + state_gates).sigmoid().chunk(2, 1)
        states.append(torch.lerp(torch.addcmul(word_news, reset, state_news).tanh(), previous, update))
    table, last_at = torch.cat(states[1:]), state_at[np.arange(len(words)), lengths - 1]
    return functional.embedding(torch.from_numpy(state_at), table), table.index_select(0, torch.from_numpy(last_at))

"""The LSTM that reads a question, and the noise that teaches it to read wordings that it has not met."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.layers.recurrence import mirrored
from hf_vqa.text.word_ids import UNKNOWN_ID

CPU_ROWS = 32  # questions of like length are read together, since padding costs a CPU as much as words do


class WordEncoder(nn.Module):
    """Bidirectional. Each direction runs on padded rows, which lets a CPU use its fused kernel.

    Example:
        states = WordEncoder(config, 192, layers=2)(input_ids)
    """

    def __init__(self, config: KmNetConfig, width: int, layers: int) -> None:
        super().__init__()
        self.noise = config.word_noise
        sizes = [config.word_size, *[width] * (layers - 1)]
        self.embedding = nn.Embedding(config.vocab_size, config.word_size)
        self.forwards = nn.ModuleList(nn.LSTM(size, width // 2, batch_first=True) for size in sizes)
        self.backwards = nn.ModuleList(nn.LSTM(size, width // 2, batch_first=True) for size in sizes)
        self.shortcut = nn.Linear(config.word_size, width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, ids: Tensor) -> Tensor:
        """(questions, words), padded with 0, to (questions, words, hidden)."""
        if not self.training:
            return self._parse(ids)
        rows = torch.arange(len(ids), device=ids.device)[:, None]
        noisy, places = self._noisy(ids, rows)
        return (
            self._parse(noisy)
            .flatten(0, 1)
            .index_select(0, (rows * noisy.shape[1] + places).flatten())
            .unflatten(0, ids.shape)
        )

    def _parse(self, ids: Tensor) -> Tensor:
        if ids.device.type != "cpu" or len(ids) <= CPU_ROWS:
            return self._read_rows(ids)
        lengths, order = (ids != 0).sum(1).sort()
        parts = [
            functional.pad(self._read_rows(ids[rows, : sizes[-1]]), (0, 0, 0, ids.shape[1] - int(sizes[-1])))
            for rows, sizes in zip(order.split(CPU_ROWS), lengths.split(CPU_ROWS), strict=True)
        ]
        return torch.cat(parts).index_select(0, order.argsort())

    def _read_rows(self, ids: Tensor) -> Tensor:
        states = embedded = self.dropout(self.embedding(ids))
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            states = torch.cat([forwards(states)[0], mirrored(backwards(mirrored(states, ids != 0))[0], ids != 0)], -1)
        return states + self.shortcut(embedded)

    def _noisy(self, ids: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Hides some words and slips in others from the batch. Also returns where each true word now is."""
        hidden, delayed = (torch.rand(2, *ids.shape, device=ids.device) < self.noise) & (ids != 0)
        places = (1 + delayed).cumsum(1) - 1
        lengths = (ids != 0).sum(1, keepdim=True) + delayed.sum(1, keepdim=True)
        words, width = ids[ids != 0], int(lengths.max())
        noisy = words[torch.randint(len(words), (len(ids), width + 1), device=ids.device)]
        noisy[rows, places.clamp(max=width)] = ids.masked_fill(hidden, UNKNOWN_ID)
        return noisy[:, :width] * (torch.arange(width, device=ids.device) < lengths), places.clamp(max=width - 1)

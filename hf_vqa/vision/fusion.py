"""BLIP's fusion encoder, which reads a text while attending to a photo's patches.

A photo's cross-attention keys and values are computed once, and the texts' tokens are packed with no padding. A text's
result does not depend on what it is batched with.
"""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.pretrained import Recent, loaded_once
from hf_vqa.vision.blip import attend, join_heads, load_blip, split_heads
from hf_vqa.vision.spec import FeatureSpec

REMEMBERED_PHOTOS = 8  # their keys and values take 12 MB each, at 288 pixels in half precision
SUMMARY_LAYERS = 4
FUSION_STATES = SUMMARY_LAYERS + 2  # with the decoder's first state and the words' mean embedding
LANES = 16  # padding to whole vector registers keeps sums in the same order, whatever the longest text


class Patches(NamedTuple):
    """One photo, encoded."""

    key: str  # names its content
    features: Tensor  # (1 + patches, hidden): the class token, then the square grid row by row
    store: Path | None = None  # the folder of the feature store that it came from


class Fused(NamedTuple):
    """Texts, each read with its photo."""

    states: Tensor  # (texts, tokens, hidden) of the last layer
    mask: Tensor  # (texts, tokens), False for padding
    summary: Tensor  # (texts, SUMMARY_LAYERS, hidden): the mean state at evenly spaced layers
    cross_attention: Tensor | None  # (texts, layers * heads, 1 + patches): the mean over the marked tokens


class FusionEncoder:
    """The frozen question encoder of BLIP (Li et al. 2022).

    Example:
        encoder = fusion_encoder(spec, device)
        fused = encoder([photo, photo], encoder.tokenize(["What is it?", "Is it red?"]))
    """

    def __init__(self, spec: FeatureSpec, device: torch.device) -> None:
        self.network, self.tokenizer = load_blip(spec, device)
        self.device, self.config = device, self.network.config.text_config
        self.layers = self.network.text_encoder.encoder.layer
        self._memories: Recent[str, list[tuple[Tensor, Tensor]]] = Recent(REMEMBERED_PHOTOS + 1)  # and an average one

    @property
    def word_embeddings(self) -> Tensor:
        """(vocabulary, hidden)."""
        return self.network.text_encoder.embeddings.word_embeddings.weight

    def mean_embedding(self, text: Sequence[int]) -> Tensor:
        """(hidden,) of its words alone, so that a question mark or its lack makes no difference."""
        words = [
            token for token in text[1:-1] if any(map(str.isalnum, self.tokenizer.backend_tokenizer.id_to_token(token)))
        ]
        return self.word_embeddings[words or list(text)].float().mean(0)

    def mean_embeddings(self, texts: Sequence[str]) -> Tensor:
        """(texts, hidden): what a correction's gates read."""
        return torch.stack([*map(self.mean_embedding, self.tokenize(texts))])

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, between the opening and closing tokens."""
        room = self.config.max_position_embeddings - 1
        encodings = self.tokenizer.backend_tokenizer.encode_batch_fast(list(texts))
        return [[*encoding.ids[:-1][:room], encoding.ids[-1]] for encoding in encodings]

    @torch.no_grad()
    def __call__(
        self, photos: Sequence[Patches], texts: Sequence[Sequence[int]], marked: Sequence[slice] | None = None
    ) -> Fused:
        """Reads each text with the photo at the same place; a photo's texts should be neighbours.

        With `marked`, a span of tokens for each text, it also tells where those tokens look.
        """
        heads, lengths = self.config.num_attention_heads, torch.tensor([len(text) for text in texts])
        positions = torch.arange(-(-int(lengths.max()) // LANES) * LANES)
        mask = (positions < lengths[:, None]).to(self.device)
        places = mask.flatten().nonzero()[:, 0]
        ids = torch.tensor([token for text in texts for token in text], device=self.device)
        runs = [list(run) for _, run in groupby(range(len(texts)), lambda at: photos[at].key)]
        memories = [self._memory(photos[run[0]]) for run in runs]
        run_sizes = [sum(len(texts[at]) for at in run) for run in runs]

        def padded(packed: Tensor) -> Tensor:
            return packed.new_zeros(mask.numel(), packed.shape[1]).index_copy_(0, places, packed).view(*mask.shape, -1)

        states = self.network.text_encoder.embeddings(ids[None], (places % len(positions))[None])[
            0
        ]  # (tokens, hidden)
        means, maps = [], []
        for depth, layer in enumerate(self.layers):
            own, cross = layer.attention.self, layer.crossattention.self
            read = attend((padded(part(states)) for part in (own.query, own.key, own.value)), heads, mask)
            states = layer.attention.output(read.flatten(0, 1).index_select(0, places), states)
            queries = split_heads(cross.query(states), heads)  # (heads, tokens, hidden / heads)
            seen = [
                functional.scaled_dot_product_attention(of_run[None], *memory[depth])[0]
                for of_run, memory in zip(queries.split(run_sizes, 1), memories, strict=True)
            ]
            if marked is not None:
                keys = [memory[depth][0][0] for run, memory in zip(runs, memories, strict=True) for _ in run]
                of_texts = zip(queries.split(lengths.tolist(), 1), marked, keys, strict=True)
                maps.append(torch.stack([_mean_attention(of_text[:, span], key) for of_text, span, key in of_texts]))
            states = layer.crossattention.output(join_heads(torch.cat(seen, 1)), states)
            states = layer.feed_forward_chunk(states)
            means.append(states)
        spaced = torch.linspace(0, len(means), SUMMARY_LAYERS + 1)[1:].ceil().long().tolist()
        summary = torch.stack([padded(means[depth - 1]).float().sum(1) for depth in spaced], 1)
        summary /= lengths.to(self.device)[:, None, None]
        return Fused(padded(states), mask, summary, torch.cat(maps, 1) if maps else None)

    def _memory(self, photo: Patches) -> list[tuple[Tensor, Tensor]]:
        """Each layer's (1, heads, 1 + patches, hidden / heads) keys and values."""
        if (memory := self._memories.get(photo.key)) is None:
            features, heads = photo.features.to(self.device, self.network.dtype)[None], self.config.num_attention_heads
            attentions: list[Any] = [layer.crossattention.self for layer in self.layers]
            memory = self._memories[photo.key] = [
                (split_heads(attention.key(features), heads), split_heads(attention.value(features), heads))
                for attention in attentions
            ]
        return memory


def _mean_attention(queries: Tensor, keys: Tensor) -> Tensor:
    """(heads, tokens, width) and (heads, patches, width) to (heads, patches)."""
    return ((queries @ keys.mT).float() * queries.shape[-1] ** -0.5).softmax(-1).mean(1)


@loaded_once(2)
def fusion_encoder(spec: FeatureSpec, device: torch.device) -> FusionEncoder:
    """The encoder that this process shares."""
    return FusionEncoder(spec, device)

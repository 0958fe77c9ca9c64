"""BLIP for VQA (Li et al. 2022) as networks of tensors alone, made of transformers' own layers.

They run in torch, or are exported to ONNX. Texts' tokens are packed with no padding, and `fusion.py` and `decoding.py`
build the indices.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.vision.decoding import LEAVES
from hf_vqa.vision.fusion import SUMMARY_LAYERS


def split_heads(states: Tensor, heads: int) -> Tensor:
    """(..., tokens, hidden) to (..., heads, tokens, hidden / heads)."""
    return states.unflatten(-1, (heads, -1)).transpose(-2, -3)


def join_heads(states: Tensor) -> Tensor:
    return states.transpose(-2, -3).flatten(-2)


def attend(parts: Iterable[Tensor], heads: int, bias: Tensor | None = None) -> Tensor:
    """Multi-head attention, from (rows, tokens, hidden) queries, keys and values. `bias` adds to the scores."""
    queries, keys, values = parts
    if torch.onnx.is_in_onnx_export():  # one fused kernel in place of a dozen
        inputs = [queries, keys, values, *(() if bias is None else (None, None, bias))]
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            inputs,
            {"num_heads": heads},
            dtype=queries.dtype,
            shape=queries.shape,
            version=1,
        )
    queries, keys, values = (split_heads(part, heads) for part in (queries, keys, values))
    return join_heads(functional.scaled_dot_product_attention(queries, keys, values, bias))


def _attend_packed(
    parts: Iterable[Tensor], rows: Iterable[Tensor], heads: int, bias: Tensor, places: Tensor
) -> Tensor:
    """`attend` for (tokens, hidden) parts, each laid out by its (texts, length) rows. `places` undoes the queries'."""
    read = attend(map(functional.embedding, rows, parts), heads, bias)
    return functional.embedding(places, read.reshape(-1, read.shape[-1]))


class ImageEncoder(nn.Module):
    """The vision transformer, at any resolution.

    Example:
        patches = ImageEncoder(network.vision_model, spec.preprocessing())(pixels)
    """

    def __init__(self, vision: nn.Module, preprocessing: dict[str, Any]) -> None:
        super().__init__()
        self.vision: Any = vision
        self.mean = nn.Buffer(255 * torch.tensor(preprocessing["image_mean"]), persistent=False)
        self.deviation = nn.Buffer(255 * torch.tensor(preprocessing["image_std"]), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        """(photos, side, side, 3) bytes to (photos, 1 + patches, hidden), in half precision as they are stored."""
        return self.patches(pixels).half()

    def patches(self, pixels: Tensor) -> Tensor:
        pixels = ((pixels.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)
        states = self.vision.embeddings(pixels, interpolate_pos_encoding=True)
        for layer in self.vision.encoder.layers:
            attention = layer.self_attn
            states = states + attention.projection(
                attend(attention.qkv(layer.layer_norm1(states)).chunk(3, -1), attention.num_heads)
            )
            states = states + layer.mlp(layer.layer_norm2(states))
        return self.vision.post_layernorm(states)


class WordMemory(nn.Module):
    """What each layer's cross-attention reads, worked out once.

    Example:
        keys_and_values = WordMemory(network.text_decoder.bert)(states)
    """

    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.heads, attentions = bert.config.num_attention_heads, [it.crossattention.self for it in bert.encoder.layer]
        self.parts = nn.ModuleList(part for attention in attentions for part in (attention.key, attention.value))

    def forward(self, states: Tensor) -> list[Tensor]:
        """(tokens, hidden) to each layer's keys and then its values, of the same shape."""
        return [part(states) for part in self.parts]


class PhotoMemory(WordMemory):
    """The same for a photo's patches, with keys as (heads, width, patches) and values as (heads, patches, width)."""

    def forward(self, states: Tensor) -> list[Tensor]:
        parts = [split_heads(part, self.heads) for part in super().forward(states.type_as(next(self.parameters())))]
        return [part if at % 2 else part.mT for at, part in enumerate(parts)]


class Fusion(nn.Module):
    """The question encoder, which reads texts while attending to one photo.

    Example:
        states, summary, maps = Fusion(network.text_encoder)(words, positions, *packing, means, marks, *memory)
    """

    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.embeddings, self.layers, self.heads = bert.embeddings, bert.encoder.layer, bert.config.num_attention_heads

    def forward(
        self,
        words: Tensor,
        positions: Tensor,
        rows: Tensor,
        places: Tensor,
        bias: Tensor,
        means: Tensor,
        marks: Tensor,
        *memory: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """
        Args:
            words, positions: The tokens' (tokens, hidden) embeddings, and their (tokens,) places in their texts.
            rows, places: As in `Packing`.
            bias: (texts, 1, length, length), very low for padding.
            means: (texts, tokens) weights that average each text.
            marks: (phrases, tokens) weights that average the tokens of each phrase that is looked for.
            memory: From `PhotoMemory`.

        Returns:
            The last (tokens, hidden) states, the (texts, SUMMARY_LAYERS, hidden) mean states of evenly spaced layers,
            and where the phrases look, (layers * heads, phrases, 1 + patches).
        """
        states = self.embeddings(inputs_embeds=words[None], position_ids=positions[None])[0]
        layers, maps = [], []
        for layer, keys, values in zip(self.layers, memory[::2], memory[1::2], strict=True):
            own = layer.attention.self
            parts = own.query(states), own.key(states), own.value(states)
            states = layer.attention.output(_attend_packed(parts, [rows] * 3, self.heads, bias, places), states)
            queries = split_heads(layer.crossattention.self.query(states), self.heads)  # (heads, tokens, width)
            attention = (queries @ keys * keys.shape[1] ** -0.5).softmax(-1)
            states = layer.feed_forward_chunk(layer.crossattention.output(join_heads(attention @ values), states))
            layers.append(states)
            maps.append(marks @ attention)
        spaced = [-(-len(layers) * at // SUMMARY_LAYERS) for at in range(1, SUMMARY_LAYERS + 1)]
        return states, torch.stack([means @ layers[depth - 1] for depth in spaced], 1), torch.cat(maps)


class Decoder(nn.Module):
    """The answer decoder, on a tree of beginnings for each question.

    Example:
        states, log_probabilities, likeliest = Decoder(network.text_decoder)(tokens, depths, *indices, *memory)
    """

    def __init__(self, decoder: Any) -> None:
        super().__init__()
        self.embeddings, self.layers, self.head = decoder.bert.embeddings, decoder.bert.encoder.layer, decoder.cls
        self.heads = decoder.config.num_attention_heads

    def forward(
        self,
        tokens: Tensor,
        depths: Tensor,
        rows: Tensor,
        places: Tensor,
        lineage_bias: Tensor,
        word_rows: Tensor,
        word_bias: Tensor,
        asked: Tensor,
        *memory: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """
        Args:
            tokens, depths: (nodes,) each beginning's last token, and how many come before it.
            rows, places: As in `Packing`, of the nodes.
            lineage_bias: (questions, 1, length, length), very low but for a node's ancestors and itself.
            word_rows, word_bias: (questions, words) indices into `memory`, and (questions, 1, length, words).
            asked: (asked,) the nodes whose next token is wanted.
            memory: From `WordMemory`.

        Returns:
            Their (asked, hidden) states, (asked, vocabulary) log-probabilities, and likeliest tokens, best first.
        """
        states = self.embeddings(tokens[None], depths[None])[0]
        for layer, keys, values in zip(self.layers, memory[::2], memory[1::2], strict=True):
            own = layer.attention.self
            parts = own.query(states), own.key(states), own.value(states)
            read = _attend_packed(parts, [rows] * 3, self.heads, lineage_bias, places)
            states = layer.attention.output(read, states)
            parts = layer.crossattention.self.query(states), keys, values
            read = _attend_packed(parts, (rows, word_rows, word_rows), self.heads, word_bias, places)
            states = layer.feed_forward_chunk(layer.crossattention.output(read, states))
        states = functional.embedding(asked, states)
        scores = self.head(states).float().log_softmax(-1)
        return states, scores, scores.topk(min(LEAVES + 1, scores.shape[1])).indices

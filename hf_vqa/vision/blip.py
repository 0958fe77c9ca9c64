"""BLIP for VQA (Li et al. 2022), frozen: loading it, and running its layers without the work that we do not need."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoTokenizer, BlipForQuestionAnswering

from hf_vqa.hardware import fast_dtype
from hf_vqa.pretrained import load_network, loaded_once, loading
from hf_vqa.vision.spec import FeatureSpec


class Blip(NamedTuple):
    """The pretrained network, with its tokenizer."""

    network: BlipForQuestionAnswering
    tokenizer: Any


class PackedLinear(nn.Module):
    """A frozen linear layer in oneDNN's own layout. torch lays bfloat16 weights out anew for every call on a CPU.

    Example:
        outputs = PackedLinear(nn.Linear(768, 768).bfloat16())(states)
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 64), layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


@loaded_once(2)
def load_blip(spec: FeatureSpec, device: torch.device) -> Blip:
    """One copy serves the image encoder, the fusion encoder and the decoder."""
    source = spec.pinned_source()
    with loading(spec.backbone):
        network = load_network(BlipForQuestionAnswering, fast_dtype(device), **source)
    if device.type == "cpu" and network.dtype == torch.bfloat16:
        for name, module in list(network.named_modules()):
            if isinstance(module, nn.Linear):
                network.set_submodule(name, PackedLinear(module))
    return Blip(network.requires_grad_(False).to(device), load_tokenizer(spec))


@loaded_once(2)
def load_tokenizer(spec: FeatureSpec) -> Any:
    with loading(spec.backbone):
        return AutoTokenizer.from_pretrained(**spec.pinned_source(), split_special_tokens=True)


def split_heads(states: Tensor, heads: int) -> Tensor:
    """(..., tokens, hidden) to (..., heads, tokens, hidden / heads)."""
    return states.unflatten(-1, (heads, -1)).transpose(-2, -3)


def join_heads(states: Tensor) -> Tensor:
    return states.transpose(-2, -3).flatten(-2)


def attend(parts: Iterable[Tensor], heads: int, mask: Tensor | None = None) -> Tensor:
    """Multi-head attention, from (rows, tokens, hidden) queries, keys and values. `mask` is False for padding."""
    queries, keys, values = (split_heads(part, heads) for part in parts)
    visible = None if mask is None else mask[:, None, None]
    return join_heads(functional.scaled_dot_product_attention(queries, keys, values, visible))


def encode_patches(encoder: nn.Module, pixels: Tensor) -> Tensor:
    """(photos, 3, side, side) to (photos, 1 + patches, hidden): transformers' layers, with fused attention."""
    vision: Any = encoder
    states = vision.embeddings(pixels, interpolate_pos_encoding=True)
    for layer in vision.encoder.layers:
        attention = layer.self_attn
        states = states + attention.projection(
            attend(attention.qkv(layer.layer_norm1(states)).chunk(3, -1), attention.num_heads)
        )
        states = states + layer.mlp(layer.layer_norm2(states))
    return vision.post_layernorm(states)

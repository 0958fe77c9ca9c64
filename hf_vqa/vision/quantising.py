"""BLIP's linear layers in 8 bits, as ONNX Runtime's own operators. The modules here can only be exported."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCK = 256  # inputs that share a scale


class PhotoInt8Linear(nn.Module):
    """The whole input shares one scale, which is quickest, so it must come from a single photo.

    Weights take 7 bits, since processors without VNNI would overflow on 8.

    Example:
        quantise(image_encoder, PhotoInt8Linear)
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.scales = nn.Buffer(layer.weight.abs().amax(1).clamp(min=1e-12) / 63)
        self.weight = nn.Buffer((layer.weight / self.scales[:, None]).round_().to(torch.int8).T.contiguous())
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            [inputs, self.weight, self.scales, None, self.bias],
            dtype=inputs.dtype,
            shape=(*inputs.shape[:-1], len(self.scales)),
            version=1,
        )


class TextInt8Linear(nn.Module):
    """Each token has its own scales, so that no text's result depends on another's.

    Example:
        quantise(decoder, TextInt8Linear)
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        blocks = layer.weight.unflatten(1, (-1, BLOCK))  # (outputs, blocks, BLOCK)
        self.scales = nn.Buffer(blocks.abs().amax(2).clamp(min=1e-12) / 127)
        self.weight = nn.Buffer((blocks / self.scales[..., None]).round_().add_(128).to(torch.uint8))
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        outputs, blocks = self.scales.shape
        return torch.onnx.ops.symbolic(
            "com.microsoft::MatMulNBits",
            [inputs, self.weight, self.scales, None, None, self.bias],
            {"K": blocks * BLOCK, "N": outputs, "bits": 8, "block_size": BLOCK, "accuracy_level": 4},
            dtype=inputs.dtype,
            shape=(*inputs.shape[:-1], outputs),
            version=1,
        )


def quantise(module: nn.Module, kind: type[PhotoInt8Linear | TextInt8Linear]) -> nn.Module:
    """Replaces, in place, the linear layers whose inputs are whole blocks."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear) and layer.in_features % BLOCK == 0:
            module.set_submodule(name, kind(layer))
    return module


def smooth(image_encoder: Any, side: int) -> None:
    """Moves the size of outlying channels from activations into weights, as SmoothQuant does (Xiao et al. 2023).

    The function stays the same. The same channels stand out for any photo, so blurred noise serves to find them.
    """
    chance, peaks = torch.Generator().manual_seed(0), {}
    noises = [torch.rand(1, 3, cells, cells, generator=chance) for cells in (3, 12, 48)]
    blurs = [functional.interpolate(noise, side, mode="bilinear") for noise in noises]
    hooks = [
        layer.register_forward_pre_hook(lambda it, inputs: peaks.update({it: inputs[0][0].abs().amax(0)}))
        for layer in image_encoder.modules()
        if isinstance(layer, nn.Linear)
    ]
    image_encoder(255 * torch.stack(blurs).mean(0).permute(0, 2, 3, 1))
    for hook in hooks:
        hook.remove()
    for layer in image_encoder.vision.encoder.layers:
        qkv, projection, mlp = layer.self_attn.qkv, layer.self_attn.projection, layer.mlp
        for source, linear in [(qkv, projection), (layer.layer_norm1, qkv), (layer.layer_norm2, mlp.fc1)]:
            peak = peaks[linear].clamp(min=peaks[linear].median())
            factors = (peak / linear.weight.abs().amax(0).clamp(min=1e-4)).sqrt()
            linear.weight *= factors
            source.weight[-len(factors) :].movedim(0, -1).div_(factors)  # of `qkv`, only the values
            source.bias[-len(factors) :] /= factors

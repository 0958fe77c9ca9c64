"""Frozen backbones: one pass over a photo, then a cheap pooling for each region."""

import math
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel, ImageProcessingMixin, PreTrainedModel

from hf_vqa.errors import InputError
from hf_vqa.hardware import fast_dtype
from hf_vqa.pretrained import loading
from hf_vqa.vision.spec import PIXELS, FeatureSpec
from hf_vqa.vision.windows import patch_coverage


class Backbone(nn.Module):
    side = 224  # of the square that a photo is squashed to

    @staticmethod
    def batch_size(device: torch.device) -> int:
        return 4 if device.type == "cpu" else 128  # a small batch stays in the processor's cache

    def patches(self, pixels: Tensor) -> Tensor:
        """(photos, 3, side, side) in 0..1 to (photos, patches, channels), on a square grid."""
        raise NotImplementedError

    def pool(self, patches: Tensor, coverage: Tensor) -> Tensor:
        """(photos, patches, channels) and (photos, regions, patches) to (photos, regions, features)."""
        return coverage @ patches.float()

    @torch.no_grad()
    def forward(self, pixels: Tensor, boxes: Tensor) -> Tensor:
        """(photos, side, side, 3) bytes and (photos, regions, 4) boxes to (photos, regions, features) in float16."""
        patches = self.patches(pixels.permute(0, 3, 1, 2) / 255)
        return self.pool(patches, patch_coverage(boxes, math.isqrt(patches.shape[1]))).half()


class PixelBackbone(Backbone):
    """Histograms of colour and edge direction: enough for drawn shapes, and nothing to download."""

    side = 112

    def patches(self, pixels: Tensor) -> Tensor:
        levels = (pixels * 3.999).long()
        cells = functional.pixel_unshuffle((levels[:, 0] * 16 + levels[:, 1] * 4 + levels[:, 2])[:, None], 8)
        colours = torch.zeros(cells.shape, device=pixels.device)  # (photos, 64 colours, rows, columns)
        colours.scatter_add_(1, cells, torch.full_like(colours, 1 / 64))  # each of a patch's 64 pixels votes
        down, across = torch.gradient(functional.avg_pool2d(pixels, 3, 1, 1, count_include_pad=False), dim=(2, 3))
        strength, channel = torch.hypot(down, across).max(1, keepdim=True)
        angle = torch.atan2(down.gather(1, channel), across.gather(1, channel))
        directions = torch.arange(16, device=pixels.device)[:, None, None] * math.pi / 16
        edges = 40 * strength * torch.cos(angle - directions) ** 32
        return torch.cat([colours, functional.avg_pool2d(edges, 8)], 1).flatten(2).transpose(1, 2)

    def pool(self, patches: Tensor, coverage: Tensor) -> Tensor:
        return super().pool(patches, coverage).sqrt()


class HubBackbone(Backbone):
    """A convolutional network or a vision transformer, averaged over each region."""

    def __init__(self, network: PreTrainedModel, preprocessing: dict) -> None:
        super().__init__()
        self.network = network
        self.mean = nn.Buffer(torch.tensor(preprocessing["image_mean"])[:, None, None])
        self.deviation = nn.Buffer(torch.tensor(preprocessing["image_std"])[:, None, None])

    def patches(self, pixels: Tensor) -> Tensor:
        states = self.network(((pixels - self.mean) / self.deviation).to(self.network.dtype)).last_hidden_state
        if states.ndim == 4:
            return states.flatten(2).transpose(1, 2)
        return states[:, -((self.side // self.network.config.patch_size) ** 2) :]  # less class and register tokens


class SiglipBackbone(HubBackbone):
    """SigLIP's own pooling head, masked to each region, which keeps regions in the space of its text embeddings."""

    def __init__(self, network: PreTrainedModel, preprocessing: dict) -> None:
        super().__init__(network, preprocessing)
        self.side = network.config.image_size
        network.use_head = False

    def pool(self, patches: Tensor, coverage: Tensor) -> Tensor:
        head = self.network.head
        heads = head.attention.num_heads
        query_weight, key_weight, value_weight = head.attention.in_proj_weight.chunk(3)
        query_bias, _, value_bias = head.attention.in_proj_bias.chunk(3)  # the key's bias cancels in the softmax
        query = functional.linear(head.probe[0, 0], query_weight, query_bias).view(heads, 1, -1)
        probes = (query @ key_weight.unflatten(0, (heads, -1)))[:, 0] * query.shape[-1] ** -0.5  # (heads, channels)
        scores = (probes @ patches.transpose(1, 2))[:, :, None].float() + coverage.log()[:, None]
        values = functional.linear(patches, value_weight, value_bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        pooled = scores.softmax(-1).to(values.dtype) @ values  # (photos, heads, regions, channels / heads)
        pooled = head.attention.out_proj(pooled.transpose(1, 2).flatten(2))
        return pooled + head.mlp(head.layernorm(pooled))


@lru_cache(maxsize=2)  # models that share a backbone share one copy
def load_backbone(spec: FeatureSpec, device: torch.device) -> Backbone:
    if spec.backbone == PIXELS:
        return PixelBackbone()
    source = spec.pinned_source()
    with loading(spec.backbone):
        config = AutoConfig.from_pretrained(**source)
        is_siglip = config.model_type == "siglip"
        network = AutoModel.from_pretrained(
            **source,
            config=config.vision_config if is_siglip else config,
            dtype=fast_dtype(device),
            use_safetensors=True,
        )
        if network.main_input_name != "pixel_values":
            raise InputError(f"{spec.backbone}: is no vision backbone. SigLIP, ResNet and DINOv2 models work.")
        preprocessing, _ = ImageProcessingMixin.get_image_processor_dict(**source)
    return (SiglipBackbone if is_siglip else HubBackbone)(network, preprocessing).to(device).eval()

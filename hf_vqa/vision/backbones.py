"""Frozen backbones: one pass over a photo, then a cheap pooling for each region."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers.utils import cached_file

from hf_vqa.errors import InputError
from hf_vqa.hardware import fast_dtype
from hf_vqa.pretrained import load_network, loaded_once, loading
from hf_vqa.vision.blip import fusion_encoder
from hf_vqa.vision.fusion import FusionEncoder
from hf_vqa.vision.sessions import streams
from hf_vqa.vision.spec import PIXELS, FeatureSpec
from hf_vqa.vision.windows import WINDOW_BOXES, patch_coverage, tiles

_WHAT_WORKS = "SigLIP and SigLIP2 at a fixed size, CLIP, ViT, DINOv2 and ResNet models work."


class Backbone(nn.Module):
    """A frozen image encoder. It alone knows a photo's size and regions.

    Example:
        backbone = load_backbone(FeatureSpec.for_backbone("pixels"), torch.device("cpu"))
        features = backbone(pixels, backbone.boxes[None])
    """

    side = 224  # of the square that a photo is squashed to
    resampling = Image.Resampling.BICUBIC
    boxes = WINDOW_BOXES  # (regions, 4) of a photo for which no box is given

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

    def find_side(self, name: str) -> None:
        """Keeps the usual side if the network takes it, as stored features assume, or else goes by its config."""
        for side in (self.side, getattr(self.network.config, "image_size", None) or self.side):
            self.side, device = side if isinstance(side, int) else max(side), self.mean.device
            pixels = torch.zeros(1, self.side, self.side, 3, dtype=torch.uint8, device=device)
            try:
                self(pixels, self.boxes[None].to(device))
                return
            except (ValueError, RuntimeError, TypeError, AttributeError) as error:
                cause = str(error).partition("\n")[0]
        raise InputError(f"{name}: gives no square grid of patches for a square photo ({cause}). {_WHAT_WORKS}")

    def normalised(self, pixels: Tensor) -> Tensor:
        return ((pixels - self.mean) / self.deviation).to(self.network.dtype)

    def patches(self, pixels: Tensor) -> Tensor:
        states = self.network(self.normalised(pixels)).last_hidden_state
        if states.ndim == 4:
            return states.flatten(2).transpose(1, 2)
        return states[:, -((self.side // self.network.config.patch_size) ** 2) :]  # less class and register tokens


class SiglipBackbone(HubBackbone):
    """SigLIP's own pooling head, masked to each region, which keeps regions in the space of its text embeddings."""

    def __init__(self, network: PreTrainedModel, preprocessing: dict, resampling: Image.Resampling) -> None:
        super().__init__(network, preprocessing)
        self.side, self.resampling = network.config.image_size, resampling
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


class BlipBackbone(Backbone):
    """BLIP's image encoder. The regions are its class token and its patches, as the fusion encoder reads them."""

    def __init__(self, encoder: FusionEncoder) -> None:
        super().__init__()
        self.encoder, self.side = encoder, encoder.settings.side
        self.boxes = torch.tensor([*tiles(1), *tiles(self.side // encoder.settings.patch_side)])

    @staticmethod
    def batch_size(device: torch.device) -> int:
        return 4 * streams() if device.type == "cpu" else 64

    @torch.no_grad()
    def forward(self, pixels: Tensor, boxes: Tensor) -> Tensor:
        if boxes.shape[1] != len(self.boxes):
            raise InputError("BLIP reads whole photos, so questions about a given box need --recipe light")
        network = self.encoder.networks.image_encoder
        if pixels.device.type != "cpu":
            return network(pixels)[0]
        # One at a time, since a photo in 8 bits has one scale, and has rows enough to fill a core.
        patches = self.encoder.map(lambda photo: network(photo[None])[0], [*pixels])
        return torch.from_numpy(np.concatenate(patches))


def _fetch_tokenizer(source: dict[str, str]) -> None:
    names = ["tokenizer_config.json", "special_tokens_map.json", "tokenizer.json", "spiece.model", "tokenizer.model"]
    for name in names:  # asked for together, they get a progress bar even when all are cached
        cached_file(
            source["pretrained_model_name_or_path"],
            name,
            revision=source.get("revision"),
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )


@loaded_once(2)  # models that share a backbone share one copy
def load_backbone(spec: FeatureSpec, device: torch.device) -> Backbone:
    if spec.backbone == PIXELS:
        return PixelBackbone()
    if spec.resolution:
        return BlipBackbone(fusion_encoder(spec, device))
    source = spec.pinned_source()
    with loading(spec.backbone):
        config = AutoConfig.from_pretrained(**source)
        if config.model_type.startswith("siglip2"):  # SigLIP2 at a fixed size has the type "siglip"
            raise InputError(f"{spec.backbone}: is a NaFlex model, whose grid differs between photos. {_WHAT_WORKS}")
        if config.model_type == "siglip":
            network = load_network(AutoModel, fast_dtype(device), **source, config=config.vision_config)
            _fetch_tokenizer(source)  # a new word will need it, perhaps when the Hub is out of reach
            return SiglipBackbone(network, _preprocessing(spec), spec.resampling).to(device).eval()
        config = config.vision_config if config.model_type == "clip" else config
        # Not `load_network`, which would round the buffers that some of these keep exact, and so change features.
        network = AutoModel.from_pretrained(**source, config=config, dtype=fast_dtype(device), use_safetensors=True)
    if network.main_input_name != "pixel_values":
        raise InputError(f"{spec.backbone}: is no vision backbone. {_WHAT_WORKS}")
    backbone = HubBackbone(network, _preprocessing(spec)).to(device).eval()
    backbone.find_side(spec.backbone)
    return backbone


def _preprocessing(spec: FeatureSpec) -> dict:
    settings = spec.preprocessing()
    if missing := [name for name in ("image_mean", "image_std") if not settings.get(name)]:
        raise InputError(f"{spec.backbone}: its preprocessor_config.json gives no {missing[0]}")
    return settings

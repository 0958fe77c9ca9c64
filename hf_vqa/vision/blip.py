"""Loading frozen BLIP: in torch for a GPU, and as 8-bit ONNX files for a CPU, where those are twice as quick."""

import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoTokenizer

from hf_vqa.files.cache import UnwritableCacheError
from hf_vqa.hardware import fast_dtype
from hf_vqa.pretrained import load_network, loaded_once, loading
from hf_vqa.vision.blip_networks import Decoder, Fusion, ImageEncoder, PhotoMemory, WordMemory
from hf_vqa.vision.compiled import TORCH, asked_runtime, blip_folder, made_once
from hf_vqa.vision.eager import EagerNetwork
from hf_vqa.vision.fusion import LANES, SETTINGS, TOKENIZER, WORD_EMBEDDINGS, BlipNetworks, BlipSettings, FusionEncoder
from hf_vqa.vision.onnx_writing import Varying, write_onnx
from hf_vqa.vision.quantising import BLOCK, PhotoInt8Linear, TextInt8Linear, quantise, smooth
from hf_vqa.vision.sessions import ONNX
from hf_vqa.vision.spec import FeatureSpec

logger = logging.getLogger(__name__)


@loaded_once(2)
def fusion_encoder(spec: FeatureSpec, device: torch.device) -> FusionEncoder:
    """The one that this process shares."""
    if device.type == "cpu" and asked_runtime() != TORCH:
        try:
            if asked_runtime() == ONNX or _gains_from_8_bits(spec):
                return FusionEncoder.from_onnx(compiled_blip(spec), partial(compiled_blip, spec))
        except UnwritableCacheError as error:
            logger.warning("%s Until then, answers take twice as long.", error)
    network = _load(spec, dtype := fast_dtype(device)).to(device)
    networks = (
        EagerNetwork(module.to(device), device, dtype, stays_on_device=name not in ("fusion", "decoder"))
        for name, module in _modules(network, spec).items()
    )
    return FusionEncoder(BlipNetworks(*networks), *_description(network, spec, str(dtype)))


def compiled_blip(spec: FeatureSpec) -> Path:
    """The folder for `FusionEncoder.from_onnx`."""
    spec.pinned_source()  # a folder's weights must still be the recorded ones
    return made_once(blip_folder(spec), partial(_write_blip, spec))


def _write_blip(spec: FeatureSpec, folder: Path) -> None:
    network = _load(spec, torch.float32)
    logger.warning("Preparing BLIP for the processor. This is done once, and takes about half a minute.")
    settings, tokenizer, word_embeddings = _description(network, spec, ONNX)
    (folder / SETTINGS).write_text(json.dumps(settings._asdict()), encoding="utf-8")
    tokenizer.save(str(folder / TOKENIZER))
    np.save(folder / WORD_EMBEDDINGS, word_embeddings)
    modules = _modules(network, spec)
    smooth(modules["image_encoder"], settings.side)
    for (name, module), example in zip(modules.items(), _examples(modules, settings, network.config), strict=True):
        kind = PhotoInt8Linear if name in ("image_encoder", "photo_memory") else TextInt8Linear
        write_onnx(quantise(module, kind), example, folder / f"{name}.onnx")


@loaded_once(2)
def load_tokenizer(spec: FeatureSpec) -> Any:
    with loading(spec.backbone):
        return AutoTokenizer.from_pretrained(**spec.pinned_source(), split_special_tokens=True)


def _gains_from_8_bits(spec: FeatureSpec) -> bool:
    """Whether its layers are wide enough to be quantised."""
    with loading(spec.backbone):
        return AutoConfig.from_pretrained(**spec.pinned_source()).text_config.hidden_size % BLOCK == 0


def _load(spec: FeatureSpec, dtype: torch.dtype) -> Any:
    from transformers import BlipForQuestionAnswering

    with loading(spec.backbone):
        return load_network(BlipForQuestionAnswering, dtype, **spec.pinned_source()).requires_grad_(False)


def _modules(network: Any, spec: FeatureSpec) -> dict[str, nn.Module]:
    modules = (
        ImageEncoder(network.vision_model, spec.preprocessing()),
        PhotoMemory(network.text_encoder),
        Fusion(network.text_encoder),
        WordMemory(network.text_decoder.bert),
        Decoder(network.text_decoder),
    )
    return {name: module.eval() for name, module in zip(BlipNetworks._fields, modules, strict=True)}


def _description(network: Any, spec: FeatureSpec, runtime: str) -> tuple[BlipSettings, Any, np.ndarray]:
    """The arguments of `FusionEncoder` after its networks."""
    text, tokenizer = network.config.text_config, load_tokenizer(spec)
    sides = spec.resolution or 0, network.config.vision_config.patch_size
    tokens = text.bos_token_id, text.sep_token_id, tokenizer.unk_token_id
    return (
        BlipSettings(*sides, text.max_position_embeddings, *tokens, runtime),
        tokenizer.backend_tokenizer,
        network.text_encoder.embeddings.word_embeddings.weight.half().cpu().numpy(),
    )


def _examples(modules: dict[str, nn.Module], settings: BlipSettings, config: Any) -> list[list[Tensor | Varying]]:
    """Inputs for each module. Sizes that may differ are unequal here, so that the export ties none together."""

    def numbers(*shape: int, axes: tuple[int, ...] = (0,)) -> Varying:
        return Varying(torch.zeros(shape), axes)

    def indices(*shape: int) -> Varying:
        return Varying(torch.zeros(shape, dtype=torch.long), tuple(range(len(shape))))

    hidden, tokens, texts = config.text_config.hidden_size, 7, 2
    patches = torch.zeros(settings.patches, config.vision_config.hidden_size).half()
    memory = [Varying(part.contiguous(), (2 - at % 2,)) for at, part in enumerate(modules["photo_memory"](patches))]
    packing = indices(tokens), indices(texts, LANES), indices(tokens), numbers(texts, 1, LANES, LANES, axes=(0, 2, 3))
    averages = numbers(texts, tokens, axes=(0, 1)), numbers(3, tokens, axes=(0, 1))
    words = indices(texts, 2 * LANES), numbers(texts, 1, LANES, 2 * LANES, axes=(0, 2, 3))
    return [
        [torch.zeros(1, settings.side, settings.side, 3, dtype=torch.uint8)],
        [Varying(patches)],  # a model's average photo may be of another size
        [numbers(tokens, hidden), *packing, *averages, *memory],
        [numbers(tokens, hidden)],
        [indices(tokens), *packing, *words, indices(3), *(numbers(5, hidden) for _ in memory)],
    ]

"""Words in the space of the region features, from the backbone's own text tower."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm
from transformers import AutoConfig, AutoTokenizer, SiglipTextModel

from hf_vqa.files.cache import UnwritableCacheError
from hf_vqa.hardware import default_device, fast_dtype
from hf_vqa.pretrained import load_network, loaded_once, loading
from hf_vqa.vision.extraction import open_store
from hf_vqa.vision.spec import IMPORTED, PIXELS, TEXT, FeatureSpec
from hf_vqa.vision.store import Entry, FeatureStore

PROMPT = "a photo of {}"
WORTH_A_SHARD = 16  # the stray words of single questions stay in memory


@lru_cache
def has_text_tower(spec: FeatureSpec) -> bool:
    if spec.backbone == PIXELS or spec.method == IMPORTED:
        return False
    with loading(spec.backbone):
        return AutoConfig.from_pretrained(**spec.pinned_source()).model_type == "siglip"


class TextAnchors:
    """Embeds short texts. The tower costs a third of a photo for each, so results are kept.

    Example:
        vectors = text_anchors(spec)(["cat", "dog"])
    """

    def __init__(self, spec: FeatureSpec) -> None:
        self.spec = spec
        self.store: FeatureStore | None = None
        with suppress(UnwritableCacheError):  # answering must work on a read-only system
            self.store = open_store(replace(spec, method=TEXT))
        self._remembered = lru_cache(maxsize=4096)(lambda prompt, device: next(self._embed([prompt], device))[1])
        self._lock = Lock()  # neither a store nor a tokenizer that pads may be used by two threads

    def __call__(self, texts: Sequence[str], device: torch.device | None = None) -> Tensor:
        """Returns (texts, anchor) unit vectors on the CPU. The tower runs on `device`."""
        prompts, device = [PROMPT.format(text) for text in texts], device or default_device()
        with self._lock:
            store: Any = {} if self.store is None else self.store
            missing = [prompt for prompt in dict.fromkeys(prompts) if prompt not in store]
            if self.store is not None and len(missing) >= WORTH_A_SHARD:
                self.store.add(self._embed(missing, device))
            vectors = [store[prompt][0] if prompt in store else self._remembered(prompt, device) for prompt in prompts]
        return torch.cat(vectors).float()

    def _embed(self, prompts: Sequence[str], device: torch.device) -> Iterator[Entry]:
        batch_size = 16 if device.type == "cpu" else 512
        for start in tqdm(range(0, len(prompts), batch_size), "Embedding words", unit="batch", delay=3):
            tokenizer, tower = _load_tower(self.spec, device)
            batch = prompts[start : start + batch_size]
            # SigLIP reads its last position and was trained with full padding: shorter input gives other vectors.
            length = tower.config.max_position_embeddings
            ids = tokenizer(batch, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
            with torch.no_grad():
                vectors = torch.nn.functional.normalize(tower(ids.input_ids.to(device)).pooler_output.float()).cpu()
            yield from zip(batch, vectors[:, None].half(), torch.zeros(len(batch), 1, 4), strict=True)


@loaded_once(2)
def text_anchors(spec: FeatureSpec) -> TextAnchors:
    """The embedder that this process shares."""
    return TextAnchors(spec)


@loaded_once(1)
def _load_tower(spec: FeatureSpec, device: torch.device) -> tuple[Any, Any]:
    source = spec.pinned_source()
    with loading(spec.backbone):
        tower = load_network(SiglipTextModel, fast_dtype(device), **source)
        return AutoTokenizer.from_pretrained(**source), tower.to(device)

"""Reading texts with a photo, by BLIP's frozen fusion encoder. The networks may run in torch or in ONNX Runtime.

A photo's cross-attention keys and values are computed once. A text's result does not depend on its batch.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from hf_vqa.recent import Recent
from hf_vqa.vision.packing import Packing, in_pairs
from hf_vqa.vision.sessions import ONNX, Network, OnnxNetwork, reading, side_by_side, stream_own

REMEMBERED_PHOTOS = 3  # by each stream; their keys and values take 24 MB each, at 288 pixels
SUMMARY_LAYERS = 4
FUSION_STATES = SUMMARY_LAYERS + 2  # with the decoder's first state and the words' mean embedding
LANES = 16  # padding to whole vector registers keeps sums in the same order, whatever the longest text
SETTINGS, TOKENIZER, WORD_EMBEDDINGS = "blip.json", "blip_tokenizer.json", "word_embeddings.npy"


class Patches(NamedTuple):
    """One photo, encoded."""

    key: str  # names its content
    features: Any  # (1 + patches, hidden), an array or a tensor on the CPU: the class token, then the grid row by row
    store: Path | None = None  # the folder of the feature store that it came from


class BlipNetworks(NamedTuple):
    """Each takes and gives what its module in `blip_networks.py` does."""

    image_encoder: Network
    photo_memory: Network
    fusion: Network
    word_memory: Network
    decoder: Network


class BlipSettings(NamedTuple):
    side: int  # of a photo, in pixels
    patch_side: int
    longest_text: int
    opening_token: int  # the decoder's
    closing_token: int
    unknown_token: int
    runtime: str  # results differ a little between runtimes, so they are cached apart

    @property
    def patches(self) -> int:
        """With the class token."""
        return 1 + (self.side // self.patch_side) ** 2


class Fused(NamedTuple):
    """A text, read with its photo."""

    states: np.ndarray  # (tokens, hidden) of the last layer
    summary: np.ndarray  # (SUMMARY_LAYERS, hidden): the mean state at evenly spaced layers
    cross_attention: np.ndarray | None  # (layers * heads, 1 + patches): the mean over its marked tokens


class FusionEncoder:
    """Frozen BLIP (Li et al. 2022), with its tokenizer.

    Example:
        encoder = fusion_encoder(spec, device)
        first, second = encoder(photo, encoder.tokenize(["What is it?", "Is it red?"]))
    """

    def __init__(
        self, networks: BlipNetworks, settings: BlipSettings, tokenizer: Tokenizer, word_embeddings: np.ndarray
    ) -> None:
        self.networks, self.settings, self.tokenizer = networks, settings, tokenizer
        self.word_embeddings = word_embeddings  # (vocabulary, hidden)
        tokenizer.encode_special_tokens = True  # a user's "[SEP]" is only text
        self._memories: Recent[str, Sequence[Any]] = Recent(REMEMBERED_PHOTOS + 1)  # and an average one

    @classmethod
    def from_onnx(cls, folder: Path, remake: Callable[[], object] | None = None) -> "FusionEncoder":
        """From a folder that `blip.compiled_blip` has filled."""
        with reading(folder):
            return cls(
                BlipNetworks(*(OnnxNetwork(folder / f"{name}.onnx", remake) for name in BlipNetworks._fields)),
                BlipSettings(**json.loads((folder / SETTINGS).read_text(encoding="utf-8"))),
                Tokenizer.from_file(str(folder / TOKENIZER)),
                np.asarray(np.load(folder / WORD_EMBEDDINGS, mmap_mode="r")),
            )

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Work that calls these networks, in the way that is quickest for their runtime."""
        return side_by_side(work, items) if self.settings.runtime == ONNX else [work(item) for item in items]

    def mean_embeddings(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, hidden) of their words alone, so that a question mark or its lack makes no difference."""
        means = []
        for text in self.tokenize(texts):
            words = [token for token in text[1:-1] if any(map(str.isalnum, self.tokenizer.id_to_token(token) or ""))]
            means.append(self.word_embeddings[words or text].mean(0, dtype=np.float32))
        return np.stack(means)

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, between the opening and closing tokens."""
        every = (self.tokenizer.encode(text).ids for text in texts)  # a batch would wake a pool of threads
        return [[*ids[:-1][: self.settings.longest_text - 1], ids[-1]] for ids in every]

    def __call__(self, photo: Patches, texts: Sequence[Sequence[int]], marked: Sequence[slice] = ()) -> list[Fused]:
        """`marked` has a span of tokens for each of the first texts. It also tells where those tokens look."""
        packing, ids = Packing.of([len(text) for text in texts], LANES), in_pairs(np.concatenate(texts))
        tokens = [rows[: len(text)] for rows, text in zip(packing.rows, texts, strict=True)]
        spans = [own[span] for own, span in zip(tokens, marked, strict=False)]
        states, summaries, maps = self.networks.fusion(
            self.word_embeddings[ids].astype(np.float32),
            in_pairs(packing.places) % packing.rows.shape[1],
            packing.rows,
            in_pairs(packing.places),
            packing.bias(packing.rows.shape[1]),
            _averaging(tokens, len(ids)),
            _averaging(spans or tokens[:1], len(ids)),
            *self._memory(photo),
        )
        looks = dict(enumerate(maps.swapaxes(0, 1)[: len(spans)]))
        return [Fused(states[own], summaries[at], looks.get(at)) for at, own in enumerate(tokens)]

    def _memory(self, photo: Patches) -> Sequence[Any]:
        own = stream_own()
        memories = self._memories if own is None else own.setdefault(self, Recent(self._memories.size))
        if (memory := memories.get(photo.key)) is None:
            memory = memories[photo.key] = self.networks.photo_memory(np.asarray(photo.features))
        return memory


def _averaging(groups: Sequence[np.ndarray], count: int) -> np.ndarray:
    """(groups, count) weights that take each group's mean."""
    weights = np.zeros((len(groups), count), np.float32)
    for row, members in zip(weights, groups, strict=True):
        row[members] = 1 / len(members)
    return weights

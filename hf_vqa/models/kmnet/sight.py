"""Whether, and where, the photos of a batch show a thing."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.estimator import IMPOSSIBLE
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.visual import EntryAttention, View
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.vision.text_anchors import text_anchors


class Sight:
    """Things are given by key. Scores are log-probabilities of being in the photo."""

    def __init__(self, attention: EntryAttention, view: View, lexicon: Lexicon, config: KmNetConfig) -> None:
        self.attention, self.view, self.lexicon, self.config = attention, view, lexicon, config
        others = attention.cosines(view.features, attention.anchors[lexicon.scene_size :])
        logits = torch.cat([view.zero_shot, attention.zero_shot(others, view.mask)], 1) - config.novelty_cost
        if config.is_anchored:  # scene graphs leave things out, so what they taught never counts against the anchors
            logits[:, : lexicon.scene_size].clamp_(min=view.presence)
        else:
            logits = view.presence
        self.maps = torch.cat([view.maps, others], 2)
        self.scores = functional.logsigmoid(logits.float()).cpu().numpy()  # (photos, things)

    def score(self, photo: int, key: str) -> float | None:
        """None for a thing that has no anchor yet."""
        thing = self.lexicon.things.ids.get(key)
        return None if thing is None else self.scores.item(photo, thing)

    def score_new(self, photo: int, keys: Sequence[str]) -> list[float]:
        """Runs the text tower, which is slow the first time that it meets a name."""
        cosines = self.attention.cosines(self.view.features[photo, None], self._anchors(keys))
        logits = self.attention.zero_shot(cosines, self.view.mask[photo, None])[0] - self.config.novelty_cost
        return functional.logsigmoid(logits).tolist()

    def clearest(self, photo: int, count: int) -> list[str]:
        return [self.lexicon.things.keys[thing + 1] for thing in np.argsort(-self.scores[photo, 1:])[:count]]

    def region(self, photo: int, key: str) -> int:
        if thing := self.lexicon.things.ids.get(key):
            return self._regions.item(photo, thing)
        cosines = self.attention.cosines(self.view.features[photo], self._anchors([key]))[:, 0]
        return int(cosines.masked_fill(~self.view.mask[photo], IMPOSSIBLE).argmax())

    def entries(self, photos: np.ndarray, keys: Sequence[str]) -> tuple[Tensor, Tensor]:
        """(keys, hidden) embeddings and (keys, regions) maps, each on its own photo. An empty key is no entry."""
        ids = np.array([self.lexicon.things.ids.get(key, 0) for key in keys])
        in_scenes = np.where(ids < self.lexicon.scene_size, ids, 0)
        embeddings, maps = self.view.things[in_scenes], self.maps[photos, :, ids]
        if new := [at for at, key in enumerate(keys) if key and not in_scenes[at]]:
            anchors = torch.cat(
                [self.attention.anchors[ids[at], None] if ids[at] else self._anchors([keys[at]]) for at in new]
            )
            embeddings[new] = self.attention.from_text(anchors * INPUT_LENGTH)
            maps[new] = self.attention.cosines(self.view.features[photos[new]], anchors).diagonal(0, 0, 2).T
        return embeddings, maps

    @cached_property
    def _regions(self) -> np.ndarray:
        return self.maps.masked_fill(~self.view.mask[..., None], IMPOSSIBLE).max(1).indices.cpu().numpy()

    def _anchors(self, keys: Sequence[str]) -> Tensor:
        if not self.config.is_anchored:
            return self.attention.anchors.new_zeros(len(keys), self.config.feature_size)
        return self.attention.text_centring(text_anchors(self.config.feature_spec)(keys))

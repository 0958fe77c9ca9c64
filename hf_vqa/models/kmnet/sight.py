"""Whether, and where, the photos of a batch show a thing."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.estimator import IMPOSSIBLE
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.visual import EntryAttention
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.vision.regions import Regions
from hf_vqa.vision.text_anchors import text_anchors

REFERENT_WEIGHT = 1.0
MEANT_THINGS = 8


class Sight:
    """Things are given by key, and a photo by a question about it. Scores are log-probabilities of being shown."""

    def __init__(
        self,
        attention: EntryAttention,
        regions: Regions,
        photo_index: np.ndarray,
        summary: Tensor,
        lexicon: Lexicon,
        config: KmNetConfig,
    ) -> None:
        self.attention, self.photo_index, self.lexicon, self.config = attention, photo_index, lexicon, config
        self.summary = summary
        view = self.view = attention(regions)
        others = attention.cosines(view.features, attention.anchors[lexicon.scene_size :])
        logits = view.presence
        if config.is_anchored:  # scene graphs leave things out, so what they taught never counts against the anchors
            logits = torch.cat([view.zero_shot, attention.zero_shot(others, view.mask)], 1) - config.novelty_cost
            logits[:, : lexicon.scene_size].clamp_(min=view.presence)
        self.maps = torch.cat([view.maps, others], 2)
        self._scores = functional.logsigmoid(logits.float()).cpu().numpy()[photo_index]  # (questions, things)

    def scores(self, question: int, keys: Iterable[str]) -> list[tuple[float, str]]:
        """For things that have anchors, best first."""
        ids, scores = self.lexicon.things.ids, self._scores
        return sorted([(scores.item(question, ids[key]), key) for key in keys], reverse=True)

    def score_new(self, question: int, keys: Sequence[str]) -> list[float]:
        """Runs the text tower, which is slow the first time that it meets a name."""
        photo = self.photo_index[question]
        cosines = self.attention.cosines(self.view.features[photo, None], self._anchors(keys))
        logits = self.attention.zero_shot(cosines, self.view.mask[photo, None])[0] - self.config.novelty_cost
        return functional.logsigmoid(logits).tolist()

    def meant(self, question: int) -> list[tuple[float, str]]:
        """The things that the question may mean without naming them, best first, scored against the best."""
        scores = (
            self._scores[question]
            + REFERENT_WEIGHT * self.attention.referents(self.summary[question, None])[0].cpu().numpy()
        )
        best = np.argsort(-scores[1:])[:MEANT_THINGS] + 1
        return [(float(scores[thing] - scores[best[0]]), self.lexicon.things.keys[thing]) for thing in best]

    def region(self, question: int, key: str) -> int:
        photo = self.photo_index[question]
        if thing := self.lexicon.things.ids.get(key):
            return self._regions.item(photo, thing)
        cosines = self.attention.cosines(self.view.features[photo], self._anchors([key]))[:, 0]
        return int(cosines.masked_fill(~self.view.mask[photo], IMPOSSIBLE).argmax())

    def entries(self, questions: np.ndarray, keys: Sequence[str]) -> tuple[Tensor, Tensor]:
        """(keys, hidden) embeddings and (keys, regions) maps, each for its own question. An empty key is no entry."""
        photos = self.photo_index[questions]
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

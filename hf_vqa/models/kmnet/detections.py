"""Whether, and where, the photos of a batch show a thing."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.visual import EntryAttention
from hf_vqa.models.layers.photos import IMPOSSIBLE
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.vision.regions import Regions
from hf_vqa.vision.text_anchors import text_anchors

REFERENT_WEIGHT = 0.5  # the photo counts for more than what such questions meant in training
KIND_BONUS = 3.0
MEANT_THINGS = 8


class Detections:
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
        self._places = (
            (torch.cat([view.cosines, others], 2) if config.is_anchored else view.maps).float().cpu().numpy()
        )
        self._boxes = regions.region_boxes.float().cpu().numpy()
        self._mask = view.mask.cpu().numpy()
        self._logits = logits.float().cpu().numpy()  # (photos, things)
        self._scores = functional.logsigmoid(logits.float()).cpu().numpy()

    def scores(self, question: int, keys: Iterable[str]) -> list[tuple[float, str]]:
        """For things that have anchors, best first."""
        ids, scores = self.lexicon.things.ids, self._scores[self.photo_index[question]]
        return sorted([(scores.item(ids[key]), key) for key in keys], reverse=True)

    def score_new(self, question: int, keys: Sequence[str]) -> list[float]:
        """Runs the text tower, which is slow the first time that it meets a name."""
        photo = self.photo_index[question]
        cosines = self.attention.cosines(self.view.features[photo, None], self._anchors(keys))
        logits = self.attention.zero_shot(cosines, self.view.mask[photo, None])[0] - self.config.novelty_cost
        return functional.logsigmoid(logits).tolist()

    def meant(self, question: int, of_kind: Iterable[str] = ()) -> list[tuple[float, str]]:
        """The things that the question may mean without naming them, best first, scored against the best."""
        wording = self.attention.referents(self.summary[question, None])[0].cpu().numpy()
        scores = self._logits[self.photo_index[question]] + REFERENT_WEIGHT * wording
        scores[[self.lexicon.things.ids[key] for key in of_kind]] += KIND_BONUS
        best = np.argsort(-scores[1:])[:MEANT_THINGS] + 1
        return [(float(scores[thing] - scores[best[0]]), self.lexicon.things.keys[thing]) for thing in best]

    def box(self, question: int, key: str) -> list[float]:
        """The region most like the thing. Its anchor finds it better than training does, which sees no boxes."""
        photo, thing = self.photo_index[question], self.lexicon.things.ids.get(key)
        if thing:
            scores = self._places[photo, :, thing]
        else:
            scores = (
                self.attention.cosines(self.view.features[photo], self._anchors([key]))[:, 0].float().cpu().numpy()
            )
        return self._boxes[photo, np.where(self._mask[photo], scores, IMPOSSIBLE).argmax()].tolist()

    def entries(self, questions: np.ndarray, keys: Sequence[str]) -> tuple[Tensor, Tensor]:
        """(keys, hidden) embeddings and (keys, regions) maps, each for its own question. An empty key is no entry."""
        photos = self.photo_index[questions]
        ids = np.array([self.lexicon.things.ids.get(key, 0) for key in keys])
        in_scenes = np.where(ids < self.lexicon.scene_size, ids, 0)
        embeddings, maps = self.view.things[in_scenes], self.view.maps[photos, :, in_scenes]
        if new := [at for at, key in enumerate(keys) if key and not in_scenes[at]]:
            anchors = torch.cat(
                [self.attention.anchors[ids[at], None] if ids[at] else self._anchors([keys[at]]) for at in new]
            )
            embeddings[new] = self.attention.from_text(anchors * INPUT_LENGTH)
            maps[new] = self.attention.cosines(self.view.features[photos[new]], anchors).diagonal(0, 0, 2).T
        return embeddings, maps

    def _anchors(self, keys: Sequence[str]) -> Tensor:
        if not self.config.is_anchored:
            return self.attention.anchors.new_zeros(len(keys), self.config.feature_size)
        return self.attention.text_centring(
            text_anchors(self.config.feature_spec)(keys, self.attention.anchors.device)
        )

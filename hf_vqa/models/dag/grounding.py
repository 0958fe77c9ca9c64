"""The part of DAG that can be swapped: it reads the question, looks at the photo, and fuses the two (eq. 4-7)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.classifier.modeling import Batch
from hf_vqa.models.dag.attention import MacAttention, SoftAttention, WordMatching
from hf_vqa.models.dag.configuration import DagConfig
from hf_vqa.models.layers.photos import Centring, SharedDropout, Standardising, masked_softmax
from hf_vqa.models.layers.questions import INPUT_LENGTH, QuestionEncoder
from hf_vqa.scoring.boxes import box_iou
from hf_vqa.vision.fusion import FUSION_STATES
from hf_vqa.vision.regions import Regions
from hf_vqa.vision.windows import tiles

QUARTERS = [*tiles(1), *tiles(2)]  # the whole photo, and each quarter


def pooled_quarters(regions: Regions, features: Tensor) -> Tensor:
    """The regions' (photos, regions, features) to (photos, len(QUARTERS), features)."""
    boxes = regions.region_boxes
    overlaps = box_iou(boxes.new_tensor(QUARTERS)[:, None], boxes[:, None]) * regions.region_mask[:, None]
    return functional.normalize(overlaps**4, p=1, dim=-1).to(features.dtype) @ features


class Grounded(NamedTuple):
    """What a grounding returns, each (questions, ...)."""

    attention: Tensor  # over the regions; each row sums to one
    visual: Tensor  # v, the attended feature
    fused: Tensor  # f_g, of the grounding's `fused_size`
    query: Tensor | None = None  # what was looked at, in the anchors' space


class RegionGrounding(nn.Module):
    """DAG's Image Grounding Network (section III-B1), with the paper's attention or with MAC's.

    Any module with a `fused_size` that turns a `Batch` into `Grounded` can take its place in `GROUNDINGS`.

    Example:
        attention, visual, fused, _ = RegionGrounding(config)(batch)
    """

    def __init__(self, config: DagConfig) -> None:
        super().__init__()
        self.config, hidden = config, config.hidden_size
        self.fused_size = 2 * hidden if config.question_shortcut else hidden
        self.centring = Centring(config.feature_size)
        self.question_encoder = QuestionEncoder(config)
        self.attention = (MacAttention if config.grounding == "mac" else SoftAttention)(config)
        self.fuse_regions = nn.Linear(config.feature_size, hidden)
        self.fuse_question = nn.Linear(hidden, hidden)
        self.region_dropout = SharedDropout(config.feature_dropout)
        self.dropout, self.feature_dropout = nn.Dropout(config.dropout), nn.Dropout(config.feature_dropout)
        if config.is_anchored:
            self.matching = WordMatching(config)

    def forward(self, batch: Batch) -> Grounded:
        return self.attend(batch, self.centring(batch.regions.region_features, INPUT_LENGTH))

    def attend(self, batch: Batch, features: Tensor) -> Grounded:
        """`features` are the (photos, regions, features), centred."""
        layout = batch.layout
        boxes, mask = batch.regions.region_boxes, layout.per_question(batch.regions.region_mask)
        question = self.question_encoder(batch.tokens)

        scores = self.attention(self.region_dropout(features), boxes, mask, layout, question)  # eq. 4
        if question.anchors is not None:
            matches = self.matching.matches(question.anchors, features, layout)
            scores = scores + self.matching.attention_scores(matches, question)
        attention = masked_softmax(scores, mask)  # eq. 5
        visual = layout.matmul(attention, features)  # eq. 6

        dropped, query = self.feature_dropout(visual), None
        fused = self.fuse_regions(dropped).relu() * self.fuse_question(question.summary).relu()  # eq. 7
        if question.anchors is not None:
            largest = layout.per_question((boxes[..., 2:] - boxes[..., :2]).prod(-1).argmax(-1))
            fused = fused + self.matching.evidence(matches, question, attention, mask, largest)
            query = functional.normalize(self.matching.to_anchors(visual), dim=-1, eps=1e-4)
            if self.config.recognizer_sees_question:
                query = query + self.matching.mentioned(question, question.anchors)
        fused = self.dropout(fused)
        if self.config.question_shortcut:
            fused = torch.cat([fused, question.summary], -1)
        return Grounded(attention, dropped, fused, query)


class PretrainedGrounding(RegionGrounding):
    """BLIP's frozen fusion encoder (Li et al. 2022), with the paper's attention beside it.

    The processor runs the encoder, and this learns to read its states. They serve a few dozen rows; the attention
    learns what thousands of rows show and BLIP never saw.

    Example:
        grounded = PretrainedGrounding(config)(batch._replace(fusion_states=states))
    """

    def __init__(self, config: DagConfig) -> None:
        super().__init__(config)
        features, hidden = config.feature_size, config.hidden_size
        self.centring, self.word_centring = Standardising(features), Standardising(features)
        self.state_centring = Standardising(FUSION_STATES - 1, features)
        self.read_states = nn.Linear((FUSION_STATES - 1) * features, hidden)
        self.read_words = nn.Linear(features, hidden)
        self.read_photo = nn.Linear(len(QUARTERS) * features, hidden)
        self.read_place, self.read_absence = nn.Linear(4, hidden, bias=False), nn.Linear(1, hidden, bias=False)
        self.fused_size += 3 * hidden

    def forward(self, batch: Batch) -> Grounded:
        features = self.centring(batch.regions.region_features, INPUT_LENGTH)
        grounded, boxes = self.attend(batch, features), batch.regions.region_boxes
        states = self.state_centring(batch.fusion_states[:, :-1], INPUT_LENGTH)
        place = batch.layout.matmul(grounded.attention, boxes.to(grounded.attention.dtype))  # for "left" and "right"
        read = self.read_states(self.region_dropout(states).flatten(1)) + self.read_place(4 * place - 2)
        if batch.absence is not None:
            read = read + self.read_absence(batch.absence.to(states.dtype).reshape(-1, 1))
        # The question also meets the photo's layout directly, which takes fewer rows to learn than where to attend.
        quarters = pooled_quarters(batch.regions, features)
        photo = batch.layout.per_question(self.read_photo(self.region_dropout(quarters).flatten(1)))
        words = self.read_words(self.word_centring(batch.fusion_states[:, -1], INPUT_LENGTH))
        parts = torch.cat([functional.gelu(read), functional.gelu(words), words * photo], -1)
        return grounded._replace(fused=torch.cat([grounded.fused, self.dropout(parts)], -1))


GROUNDINGS = {"attention": RegionGrounding, "mac": RegionGrounding, "pretrained": PretrainedGrounding}

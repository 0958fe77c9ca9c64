"""Stacked attention networks."""

from typing import ClassVar

from huggingface_hub.dataclasses import strict
from torch import Tensor, nn

from hf_vqa.models.baselines.flat import FlatConfig, FlatModel, LstmQuestionEncoder
from hf_vqa.models.layers.photos import PhotoLayout, masked_softmax
from hf_vqa.models.layers.questions import Question
from hf_vqa.vision.regions import Regions


@strict
class SanConfig(FlatConfig):
    """The settings of a stacked attention network (Yang et al. 2016).

    Example:
        config = SanConfig(hidden_size=1000, dropout=0.5)

    Args:
        attention_layers: K, the number of times that it looks. The paper gains nothing from more than two.
    """

    model_type = "san"
    class_names: ClassVar[tuple[str, str]] = ("SanModel", "ClassifierProcessor")

    attention_layers: int = 2

    def validate_layers(self) -> None:
        if self.attention_layers < 1:
            raise ValueError("attention_layers must be at least 1")


class _AttentionLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.regions = nn.Linear(width, width, bias=False)  # W_I,A
        self.query = nn.Linear(width, width)  # W_Q,A and b_A
        self.score = nn.Linear(width, 1)  # W_P and b_P

    def forward(self, vectors: Tensor, mask: Tensor, layout: PhotoLayout, query: Tensor) -> Tensor:
        """(photos, regions, hidden) and a (questions, hidden) query to the (questions, regions) attention."""
        hidden = (layout.per_question(self.regions(vectors)) + self.query(query)[:, None]).tanh()
        return masked_softmax(self.score(hidden)[..., 0], mask)


class SanModel(FlatModel):
    """Looks several times, each time adding what it saw to the query. The attention that it gives is the last.

    This is SAN(2, LSTM) of Yang et al. 2016, "Stacked Attention Networks for Image Question Answering", section 3.
    The paper attends to VGG's 14 by 14 cells, as a set, so regions take their place with no other change.

    Example:
        train("my-data", "runs/san", {"model": "san"})
    """

    config: SanConfig

    def __init__(self, config: SanConfig) -> None:
        super().__init__(config, LstmQuestionEncoder(config))
        width = config.hidden_size
        self.embed_regions = nn.Linear(config.feature_size, width)  # W_I and b_I
        self.stack = nn.ModuleList(_AttentionLayer(width) for _ in range(config.attention_layers))
        self.dropout = nn.Dropout(config.dropout)
        self.slot_output = nn.Linear(width, len(self.slots))  # W_u and b_u
        self.post_init()

    def read(self, regions: Regions, layout: PhotoLayout, question: Question) -> tuple[Tensor, Tensor]:
        vectors = self.embed_regions(regions.region_features).tanh()  # v_I
        mask, query = layout.per_question(regions.region_mask), question.summary  # u^0 is v_Q
        for layer in self.stack:
            attention = layer(vectors, mask, layout, query)  # p_I^k
            query = query + layout.matmul(attention, vectors)  # u^k
        return self.dropout(query), attention

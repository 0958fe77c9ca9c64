from itertools import islice
from typing import Any

from huggingface_hub.dataclasses import strict

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.models.base import VqaConfig


@strict
class ClassifierConfig(VqaConfig):
    """The settings that DAG and the baselines share.

    Example:
        DagConfig(hidden_size=64, word_vectors="none").get_label_space()

    Args:
        vocab_size: Number of tokens.
        group_names: The label space's groups. `id2label` names the concept in each slot.
        group_sizes: Number of slots in each group.
        word_size: Width of a word's embedding. Pretrained vectors bring their own.
        word_vectors: Where words start from: "anchors" (the backbone's text tower), "minilm", a GloVe file, or "none".
            "auto" takes the first of anchors and MiniLM that suits the backbone, and none for the pixel backbone.
        anchor_size: Width of the text tower's vectors; by default, that of the regions.
        text_encoder: A Hub text model, fine-tuned in place of the GRU.
        text_config: That model's configuration.
        hidden_size: Width of the question's encoding and of the layers after it.
        dropout: Drop rate in the hidden layers.
        feature_dropout: Drop rate on the regions' features.
        answer_prior: Each answer's bias starts at this times the logarithm of its count.
        min_answer_count: Rarer training answers stay out of the label space. By default it grows with the data.
        max_words: Keeps only this many of the most frequent words.
        max_answers: Keeps only this many of the most frequent answers.
        label_space: A label space file whose groups are used, "curated" for all the shipped concepts, or none for the
            dataset's own.
    """

    vocab_size: int = 2
    group_names: list | None = None
    group_sizes: list | None = None
    word_size: int = 256
    word_vectors: str = "auto"
    anchor_size: int | None = None
    text_encoder: str | None = None
    text_config: dict | None = None
    hidden_size: int = 256
    dropout: float | int = 0.3
    feature_dropout: float | int = 0
    answer_prior: float | int = 0.8
    min_answer_count: int | None = None
    max_words: int = 20_000
    max_answers: int = 10_000
    label_space: str | None = None

    def validate_sizes(self) -> None:
        for name in ("word_size", "hidden_size", "max_words", "max_answers"):
            if getattr(self, name) < 2:
                raise ValueError(f"{name} must be at least 2")
        for name in ("dropout", "feature_dropout"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 0 and below 1")

    @property
    def is_anchored(self) -> bool:
        return self.word_vectors == "anchors"

    @property
    def anchor_width(self) -> int:
        return self.anchor_size or self.feature_size

    def get_label_space(self) -> LabelSpace:
        concepts = (self.id2label[slot] for slot in range(len(self.id2label)))
        sizes = zip(self.group_names or ["answers"], self.group_sizes or [len(self.id2label)], strict=True)
        return LabelSpace({name: list(islice(concepts, size)) for name, size in sizes})


def label_fields(space: LabelSpace) -> dict[str, Any]:
    """The config's fields for a label space. A concept's id is its first slot."""
    slots = dict(enumerate(concept for concepts in space.groups.values() for concept in concepts))
    return {
        "id2label": slots,
        "label2id": {concept: slot for slot, concept in reversed(slots.items())},
        "group_names": list(space.groups),
        "group_sizes": [len(concepts) for concepts in space.groups.values()],
    }

from typing import ClassVar

from huggingface_hub.dataclasses import strict

from hf_vqa.models.base import VqaConfig

LISTS = ("scene_things", "other_things", "scene_relations", "fact_relations", "frame_words")


@strict
class KmNetConfig(VqaConfig):
    """
    Args:
        vocab_size: Number of tokens.
        scene_things: The names in the training scenes. The visual module answers with these.
        other_things: Further things whose text anchors are kept, so that a question need not embed them.
        scene_relations: The relations in the training scenes.
        fact_relations: The facts' relations that the query estimator has a class for. It copies the others.
        frame_words: Stems that questions are built from, as opposed to those that name entries.
        is_anchored: Whether the backbone has a text tower.
        word_size: Width of a word's embedding.
        hidden_size: Width of the question's encoding and of the visual module.
        encoder_layers: Layers of the bidirectional LSTM.
        dropout: Drop rate in the hidden layers.
        word_noise: Chance that a training word is read as unknown, and that a stray word is put before it.
        things_from: A facts file whose subjects join `other_things`.
        novelty_cost: Log-odds against seeing a thing that no training scene names.
        least_presence: A shipped fact's thing counts as absent if its log-probability of being shown is below this.
        answers_in_scene_words: Whether a thing in the photo takes the training scenes' name in place of the fact's.
    """

    model_type = "kmnet"
    class_names: ClassVar[tuple[str, str]] = ("KmNetModel", "KmNetProcessor")

    vocab_size: int = 2
    scene_things: list | None = None
    other_things: list | None = None
    scene_relations: list | None = None
    fact_relations: list | None = None
    frame_words: list | None = None
    is_anchored: bool = False
    word_size: int = 64
    hidden_size: int = 192
    encoder_layers: int = 2
    dropout: float | int = 0.15
    word_noise: float | int = 0.1
    things_from: str | None = None
    novelty_cost: float | int = 3
    least_presence: float | int = -7
    answers_in_scene_words: bool = True

    def validate_sizes(self) -> None:
        if min(self.word_size, self.hidden_size, self.encoder_layers) < 1 or self.hidden_size % 2:
            raise ValueError("word_size, hidden_size and encoder_layers must be positive, and hidden_size even")
        if not (0 <= self.dropout < 1 and 0 <= self.word_noise < 1):
            raise ValueError("dropout and word_noise must be at least 0 and below 1")

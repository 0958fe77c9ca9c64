from typing import Any, ClassVar

from huggingface_hub.dataclasses import strict

from hf_vqa.models.base import VqaConfig

LISTS = ("scene_things", "other_things", "scene_relations", "fact_relations")
TAUGHT_LISTS = ("taught_things", "taught_relations", "plain_answers")
_FIRST_FORMAT_ONLY = (
    "frame_words",
    "novelty_cost",
    "least_presence",
    "calibration",
)  # of scores that were set by hand


@strict
class KmNetConfig(VqaConfig):
    """The settings of KM-net (Cao et al. 2019).

    Example:
        KmNetConfig(hidden_size=512, word_size=300)

    Args:
        vocab_size: Number of words.
        scene_things: The names in the training scenes. The visual module answers with these.
        other_things: Further things whose text anchors are kept, so that a question need not embed them.
        scene_relations: The relations in the training scenes.
        fact_relations: The facts' relations that the query estimator has a class for. It copies the others.
        is_anchored: Whether the backbone has a text tower.
        knows_layouts: Whether the query estimator was trained. If not, every layout over the facts is tried.
        sentence_encoder: The `name` and `revision` of the model that finds facts by their meaning.
        reader: The arguments of `FactReader`, whose states the query estimator then works on.
        dag: The starter DAG that looks at the photo, in place of the visual module.
        taught_things: The subjects of the facts that gave a plain table's answers.
        taught_relations: Those facts' relations.
        plain_answers: That table's commonest answers.
        taught_size: Width of the network that learns from answers alone; 0 if the model has none.
        taught_rounds: The tables that a starter was taught. Each has a gate, which keeps it from other questions.
        word_size: Width of a word's embedding.
        hidden_size: Width of the question's encoding and of the visual module.
        encoder_layers: Layers of the bidirectional LSTM.
        dropout: Drop rate in the hidden layers.
        feature_dropout: Drop rate on the regions' features, without which the model memorises its training photos.
        word_noise: Chance that a training word is read as unknown, and that a stray word is put before it.
        things_from: A facts file whose subjects join `other_things`.
        answers_in_scene_words: Whether a thing in the photo takes the training scenes' name in place of the fact's.
    """

    model_type = "kmnet"
    class_names: ClassVar[tuple[str, str]] = ("KmNetModel", "KmNetProcessor")

    vocab_size: int = 2
    scene_things: list | None = None
    other_things: list | None = None
    scene_relations: list | None = None
    fact_relations: list | None = None
    is_anchored: bool = False
    knows_layouts: bool = True
    sentence_encoder: dict | None = None
    reader: dict | None = None
    dag: str | None = None
    taught_things: list | None = None
    taught_relations: list | None = None
    plain_answers: list | None = None
    taught_size: int = 0
    taught_rounds: int = 0
    word_size: int = 64
    hidden_size: int = 192
    encoder_layers: int = 2
    dropout: float | int = 0.25
    feature_dropout: float | int = 0.75
    word_noise: float | int = 0.1
    things_from: str | None = None
    answers_in_scene_words: bool = True

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        if config_dict.get("format_version") == 1:
            config_dict = {name: value for name, value in config_dict.items() if name not in _FIRST_FORMAT_ONLY}
        return super().from_dict(config_dict, **kwargs)

    def validate_sizes(self) -> None:
        if min(self.word_size, self.hidden_size, self.encoder_layers) < 1 or self.hidden_size % 2:
            raise ValueError("word_size, hidden_size and encoder_layers must be positive, and hidden_size even")
        if not all(0 <= rate < 1 for rate in (self.dropout, self.feature_dropout, self.word_noise)):
            raise ValueError("dropout, feature_dropout and word_noise must be at least 0 and below 1")
        if self.dag not in (None, "starter-dag"):
            raise ValueError("dag must be starter-dag, or none")

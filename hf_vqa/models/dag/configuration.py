from typing import ClassVar

from huggingface_hub.dataclasses import strict

from hf_vqa.models.classifier import ClassifierConfig

CHOICES = {
    "grounding": ("attention", "mac", "pretrained"),
    "recognizer": ("shared", "unshared", "single-label", "multi-label"),
    "objective": ("joint", "paper"),
}


@strict
class DagConfig(ClassifierConfig):
    """The settings of DAG (Gao et al. 2020). The `dag-*` recipes give the paper's.

    Example:
        DagConfig(grounding="mac", candidates=100, candidate_size=100, objective="paper")

    Args:
        grounding: "attention" is eq. 4; "mac" takes the last step of MAC's attention; "pretrained" is BLIP's frozen
            fusion encoder, with its decoder as the concepts' prior.
        mac_steps: Number of MAC's reasoning steps.
        recognizer: "shared" is eq. 10-12. "unshared" gives each group its own candidate. "single-label" and
            "multi-label" are the paper's flat S-L and M-L.
        candidates: N, the number of candidate features.
        candidate_size: H, the width of each.
        recognizer_sees_question: The paper's "DAG w. Q": more accurate, but it leans on the answers' priors.
        objective: "joint" trains and ranks on p(group) p(concept | group). "paper" uses binary cross-entropy, and
            takes the best group and then its best concept.
        group_loss_weight: Lambda, in the paper's objective.
        grounding_loss_weight: Weight of attending to a row's `target_box`, where it has one.
        question_shortcut: Lets the question reach the group scores and the recognizers beside eq. 7's product.
        given_group: Reads the group from each row instead of predicting it: the concept recognition task.
        corrections: With the pretrained grounding, the number of rounds of teaching.
        memory_share: How much of a taught answer comes from the memory of the rows, and not from the networks.
        memory_rows: The number of rows in the memory of each round that has one.
        taught_detectors: Which of those rounds had scene graphs, and so have a detector for their questions.
        name_tokens: With it, each slot's name as the decoder's tokens.
        added_concepts: With it, the names that `with_concepts` added.
        evidence: With it, the sizes of the question parser and the detector, if the model has them.
    """

    model_type = "dag"
    class_names: ClassVar[tuple[str, str]] = ("DagModel", "ClassifierProcessor")

    grounding: str = "attention"
    mac_steps: int = 4
    recognizer: str = "shared"
    candidates: int = 8
    candidate_size: int = 128
    recognizer_sees_question: bool = True
    objective: str = "joint"
    group_loss_weight: float | int = 0.1
    grounding_loss_weight: float | int = 0.2
    question_shortcut: bool = True
    dropout: float | int = 0.4
    feature_dropout: float | int = 0.5
    given_group: bool = False
    corrections: int = 0
    memory_share: float | int = 0.7
    memory_rows: dict | None = None
    taught_detectors: list | None = None
    name_tokens: list | None = None
    added_concepts: list | None = None
    evidence: dict | None = None

    @property
    def is_pretrained(self) -> bool:
        return self.grounding == "pretrained"

    @property
    def takes_new_concepts(self) -> bool:
        return self.is_pretrained or self.is_anchored

    @property
    def name_token_ids(self) -> list[list[int]]:
        return [[*map(int, tokens.split())] for tokens in self.name_tokens or ()]

    @property
    def is_flat(self) -> bool:
        return self.recognizer in ("single-label", "multi-label")

    def validate_choices(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}")
        if self.is_pretrained and (self.is_flat or self.objective != "joint" or self.given_group):
            raise ValueError("the pretrained grounding needs the joint objective, and a recognizer for each group")
        if not 0 <= self.memory_share <= 1:
            raise ValueError("memory_share must be from 0 to 1")
        for name in ("mac_steps", "candidates", "candidate_size"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1")

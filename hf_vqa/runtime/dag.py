"""A DAG with the pretrained grounding, as answering needs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenizers import Tokenizer

from hf_vqa.runtime.probing import PhraseDetector
from hf_vqa.runtime.weighing import EvidenceWeights
from hf_vqa.vision.fusion import FusionEncoder
from hf_vqa.vision.sessions import Network

Row = Mapping[str, Any]  # "question", its photo's "patches", and any "choices"


@dataclass
class Dag:
    """`DagModel.runtime` makes one from a torch model, and `ExportedDag` from ONNX files.

    Example:
        [answers] = answer(model.runtime(processor), [{"question": "What is it?", "patches": patches}], top_k=3)
    """

    encoder: FusionEncoder
    slots: Sequence[Sequence[str]]  # each one's group and concept
    slots_of: Mapping[str, list[int]]  # by concept
    group_ids: Mapping[str, int]
    added_concepts: Sequence[str]
    sharpness: float  # the prior's factor on log-likelihoods
    calibrations: Sequence[Sequence[float]]  # each correction's slope and intercept
    tokenizer: Tokenizer | None  # of the corrections' words; only `scorer` needs it
    prior: Network  # these three as in `models.dag.exportable`
    gates: Network
    scorer: Network
    weights: EvidenceWeights | None  # with no evidence, every question is about the whole scene
    parser: Network | None
    detectors: Mapping[int, PhraseDetector]  # by the correction that taught it; the first is at -1

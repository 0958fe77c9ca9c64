from collections.abc import Mapping, Sequence
from functools import cached_property
from random import Random
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.layouts import ASKED_PART, KINDS, SOURCES, parse_layout
from hf_vqa.models.kmnet.estimator import IGNORED, span_number
from hf_vqa.models.kmnet.grammar import SHAPE_IDS, SLOTS, Node, unchain
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.wording import find_mention
from hf_vqa.models.processing import Columns, Row, VqaProcessor
from hf_vqa.text.stems import split
from hf_vqa.text.word_ids import UNKNOWN_ID
from hf_vqa.vision.spec import FeatureSpec

GoldProgram = list[tuple[Node, dict[str, str]]]  # each query with its triplet's parts, innermost first
STEP_NUMBERS = 6
DRILLED_KINDS = ("ab", "ab", "ar", "rb")  # relations have the fewest questions of their own
DRILLS = 2  # for each question: queries on its photo's scene graph that no question asks


class SceneLabels(NamedTuple):
    """A training photo's scene graph, in keys."""

    things: Sequence[str] = ()
    triplets: Sequence[tuple[str, str, str]] = ()


def gold_program(row: Row) -> GoldProgram:
    """What a training row teaches. Empty if it has no layout that the estimator can give, or no step answers."""
    chain = unchain(parse_layout(row["layout"])) if row.get("layout") else None
    answers = row.get("step_answers") or ()
    if not chain or tuple(node for node, _ in chain) not in SHAPE_IDS or len(answers) != len(chain):
        return []
    for (node, parts), before, answer in zip(chain, ["", *answers], answers, strict=False):
        parts["arb"[ASKED_PART[node.kind]]] = answer
        if node.fed:
            parts[node.fed] = before
    return chain


class KmNetProcessor(VqaProcessor):
    """Turns photos and questions into KM-net's inputs.

    Example:
        inputs = AutoProcessor.from_pretrained("my-kmnet")(images="cup.jpg", text="What is the cup used for?")

    Args:
        tokenizer: The word-level tokenizer.
        features: How photos become features.
    """

    padding: ClassVar[dict[str, Any]] = {
        "input_ids": 0,
        "characters": -1,
        "labels": IGNORED,
        "referents": IGNORED,
        "visual_steps": -1,
        "shown_things": 0,
        "route_numbers": 0,
        "route_clues": 0.0,
        "route_reaches": 0,
        "plain_answers": 0,
    }

    def __init__(self, tokenizer: Any, features: dict[str, str]) -> None:
        super().__init__(tokenizer)
        self.features = features

    def use_labels(self, lexicon: Lexicon, scenes: Mapping[str, SceneLabels]) -> None:
        """Lets `encode_for_training` number entries as a model does. `scenes` are found by image id."""
        self._lexicon, self._scenes = lexicon, scenes

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_dict().items() if name[0] != "_" and name != "vocabulary"}

    def encode(self, rows: Sequence[Row], device: Any = None) -> dict[str, Any]:
        """`input_ids`, the questions' `characters`, from which entities are copied, and BLIP's `patches`."""
        questions = [row["question"] for row in rows]
        inputs = {
            "input_ids": self.input_ids(questions),
            **self.pad({"characters": [[*map(ord, q)] for q in questions]}),
        }
        if FeatureSpec(**self.features).resolution:
            inputs["patches"] = np.stack([*{row["patches"].key: row["patches"].features for row in rows}.values()])
        return inputs

    def input_ids(self, questions: Sequence[str]) -> Any:
        return self.pad({"input_ids": [self.word_ids(split(question)) for question in questions]})["input_ids"]

    def encode_for_training(self, rows: Sequence[Row]) -> Columns:
        words, programs = [split(row["question"]) for row in rows], [*map(gold_program, rows)]
        ids = self._lexicon.things.ids
        scenes = [
            self._scenes.get(row.get("image_id", ""), SceneLabels()) if row.get("has_photo", True) else None
            for row in rows
        ]
        return {
            "input_ids": [*map(self.word_ids, words)],
            "labels": [*map(self._labels, words, programs)],
            "referents": [*map(self._referent, words, programs)],
            "visual_steps": [
                self._visual_steps(program) + self._drills(scene, row["question"]) if scene else []
                for program, scene, row in zip(programs, scenes, rows, strict=True)
            ],
            "shown_things": [[ids[key] for key in scene.things] if scene else [] for scene in scenes],
        }

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return self.tokenizer.get_vocab()

    def word_ids(self, words: list[str]) -> list[int]:
        return [self.vocabulary.get(word, UNKNOWN_ID) for word in words] or [UNKNOWN_ID]

    def _labels(self, words: list[str], program: GoldProgram) -> list[int]:
        """In the order that `Estimate.loss` takes."""
        spans = [self._span(words, parts[end], node) for node, parts in program for end in node.open_ends]
        relations = {source: [IGNORED] * SLOTS for source in SOURCES}
        for slot, (node, parts) in enumerate(program):
            if "r" in node.kind:
                relations[node.source][slot] = self._relation(parts, node.source)
        shape = SHAPE_IDS.get(tuple(node for node, _ in program), IGNORED)
        return [shape, *spans, *[IGNORED] * (SLOTS - len(spans)), *relations["I"], *relations["K"]]

    def _span(self, words: list[str], entity: str, node: Node) -> int:
        if bounds := find_mention(words, entity):
            return span_number(*bounds)
        # "What is this used for?" leaves its entity to the photo. Any other missing entity is paraphrased.
        return 0 if node.kind == "ar" or entity_key(entity) in self._lexicon.things.ids else IGNORED

    def _referent(self, words: list[str], program: GoldProgram) -> list[int]:
        """The thing that a question means without naming it, if there is one."""
        entities = [parts[end] for node, parts in program for end in node.open_ends]
        unnamed = (entity_key(entity) for entity in entities if not find_mention(words, entity))
        return [self._lexicon.things.ids.get(key, IGNORED) for key in unnamed][:1]

    def _relation(self, parts: dict[str, str], source: str) -> int:
        return self._lexicon.relations[source].ids.get(relation_key(parts["r"]), 0)

    def _visual_steps(self, program: GoldProgram) -> list[int]:
        """For each query on the photo: its kind, whether it is the last and is the question's own, and its triplet."""
        ids, numbers = self._lexicon.things.ids, []
        for step, (node, parts) in enumerate(program, 1):
            if node.source == "I":
                triplet = ids[entity_key(parts["a"])], self._relation(parts, "I"), ids[entity_key(parts["b"])]
                numbers += [KINDS.index(node.kind), step == len(program), True, *triplet]
        return numbers

    def _drills(self, scene: SceneLabels, seed: str) -> list[int]:
        """Further steps, from the triplets whose relation the model has."""
        things, relations, rng = self._lexicon.things.ids, self._lexicon.relations["I"].ids, Random(seed)
        triplets = [(things[a], relations[r], things[b]) for a, r, b in scene.triplets if r in relations]
        drawn = rng.choices(triplets, k=DRILLS) if triplets else []
        return [it for triplet in drawn for it in (KINDS.index(rng.choice(DRILLED_KINDS)), True, False, *triplet)]

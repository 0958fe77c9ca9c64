"""HVQR, which its authors released as KRVQA. The release has no layouts, so they are derived."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import msgspec

from hf_vqa.data.builders.benchmark import Benchmark, listed_records
from hf_vqa.data.builders.fvqa import FACTS_FILE, Fvqa, Triplet
from hf_vqa.data.builders.visual_genome import VisualGenome
from hf_vqa.data.manifest import split_name
from hf_vqa.data.writing import Row
from hf_vqa.errors import Problems
from hf_vqa.files.sources import read_json
from hf_vqa.knowledge.facts import Fact, read_facts
from hf_vqa.knowledge.layouts import derive_layout, derive_step_answers
from hf_vqa.knowledge.scene_graphs import SceneGraph, read_scene_graphs

logger = logging.getLogger(__name__)

_UNLISTED = "unassigned"


class _Triplet(Triplet):
    knowledge_base: str | int | None = msgspec.field(name="KB", default=None)

    @property
    def from_knowledge(self) -> bool:
        return bool(self.knowledge_base)

    def readable(self) -> Fact:
        """In the spelling of the knowledge base or of the scene graphs, whichever it comes from."""
        if self.from_knowledge:
            return super().readable()
        return Fact(*(" ".join(part.lower().replace("_", " ").split()) for part in self.raw()))

    def raw(self) -> Fact:
        return Fact(self.e1_label, self.r, self.e2_label)


class _Question(msgspec.Struct):
    question_id: int | str
    image_id: int | str
    question: str
    qtype: Literal[0, 1, 2, 3, 4, 5, 6]
    answer: str | None = None
    reason: list[_Triplet] = []

    def __post_init__(self) -> None:
        if self.reason:  # a type that does not fit the triplets is then reported with the other faults
            derive_step_answers(self.qtype, [triplet.raw() for triplet in self.reason])

    def explanation(self) -> Row:
        """The columns that follow from the supporting triplets."""
        if not self.reason:
            return {}
        facts = [triplet.readable() for triplet in self.reason]
        from_knowledge = [triplet.from_knowledge for triplet in self.reason]
        # Some answers are raw labels, such as `/r/UsedFor`. They are spelled as the facts are.
        spellings = {
            raw: part
            for triplet, fact in zip(self.reason, facts, strict=True)
            for raw, part in zip(triplet.raw(), fact, strict=True)
        }
        return {
            "answer": self.answer and spellings.get(self.answer, self.answer),
            "uses_knowledge": any(from_knowledge),
            "layout": str(derive_layout(self.qtype, facts, from_knowledge)),
            "step_answers": derive_step_answers(self.qtype, facts),
            "facts": [list(fact) for fact in facts],
        }


def _key(question_id: int | str) -> str:
    """The two files may differ in whether ids are numbers."""
    return str(question_id).lstrip("0")


class Hvqr(Benchmark):
    kind = "hvqr"
    description = (
        "HVQR (released as KRVQA): questions of one or two steps over a scene graph and a knowledge base, "
        "with their supporting triplets and the layouts derived from them."
    )
    credit = "HVQR: Cao et al. 2019, on Visual Genome (Krishna et al. 2017) and FVQA's facts (Wang et al. 2017)."
    downloads = (
        "https://github.com/qingxingcao/KRVQA/raw/HEAD/dataset/KRVQA.zip",
        *Fvqa.downloads,
        *VisualGenome.downloads,
    )
    clustered = False
    main_files = ("question_answer_reason.json",)
    other_files = ("splits.json", FACTS_FILE, *VisualGenome.main_files)

    def splits(self) -> dict[str, Iterator[Row]]:
        return {split: self._rows(split) for split in dict.fromkeys([*self._split_of.values(), _UNLISTED])}

    def facts(self) -> Iterator[Fact]:
        """FVQA's knowledge base, and then whichever of the questions' facts it lacks."""
        if not self.files(FACTS_FILE):
            logger.warning(f"With no {FACTS_FILE}, the facts are only those that questions cite: an easier task.")
        facts = dict.fromkeys(fact for file in self.files(FACTS_FILE) for fact in read_facts(file))
        cited = (one.readable() for record in self._questions() for one in record.reason if one.from_knowledge)
        yield from facts | dict.fromkeys(cited)

    def scene_graphs(self) -> Iterator[SceneGraph]:
        files = next(filter(None, map(self.files, VisualGenome.main_files)), [])
        if not files:
            logger.info("Visual Genome's files are not in %s, so the dataset has no scene graphs.", self.source)
            return
        asked_about = {str(record.image_id) for record in self._questions()}
        yield from (graph for file in files for graph in read_scene_graphs(file) if graph.image_id in asked_about)

    def _questions(self) -> Iterator[_Question]:
        return listed_records(self.files(*self.main_files)[0], _Question, "questions")

    @cached_property
    def _split_of(self) -> dict[str, str]:
        file = self.require("splits.json")[0]
        split_of: dict[str, str] = {}
        problems = Problems(file)
        for name, ids in read_json(file, dict[str, list[int | str]]).items():
            split = split_name(name)
            for question_id in ids:
                if (earlier := split_of.setdefault(_key(question_id), split)) != split:
                    problems.add(f"question id {question_id!r} is repeated: it is in both {earlier} and {split}")
        problems.raise_if_any()
        return split_of

    def _rows(self, split: str) -> Iterator[Row]:
        count = 0
        for record in self._questions():
            if self._split_of.get(_key(record.question_id), _UNLISTED) == split:
                count += 1
                yield {
                    "question_id": str(record.question_id),
                    "image_id": str(record.image_id),
                    "image": self.photos.find(str(record.image_id)),
                    "question": record.question,
                    "answer": record.answer,
                    "qtype": record.qtype,
                    **record.explanation(),
                }
        if count and split == _UNLISTED:
            logger.warning(f"{count:,} questions are not in splits.json, and form the split {_UNLISTED!r}.")

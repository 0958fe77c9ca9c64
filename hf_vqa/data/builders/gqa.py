"""GQA's questions and scene graphs."""

from collections.abc import Iterator

import msgspec

from hf_vqa.data.builders.benchmark import Benchmark, keyed_records
from hf_vqa.data.manifest import split_name
from hf_vqa.data.writing import Row
from hf_vqa.errors import InputError
from hf_vqa.knowledge.scene_graphs import Box, SceneGraph, read_scene_graphs

_SPLITS = ("train", "val", "testdev", "test", "challenge", "submission")


class _Types(msgspec.Struct):
    structural: str | None = None


class _Mentions(msgspec.Struct, rename="camel"):
    """Each maps a word position ("4", or the range "5:7") to an object id."""

    answer: dict[str, str] = {}
    full_answer: dict[str, str] = {}
    question: dict[str, str] = {}

    def main_object(self) -> str | None:
        """The object that is the answer, else the subject of the full answer, else the question's first."""
        mentions = self.answer or self.full_answer or self.question
        # Shorter numerals are smaller ones.
        first = min(mentions, key=lambda position: (len(position.partition(":")[0]), position), default=None)
        return None if first is None else mentions[first]


class _Question(msgspec.Struct, rename="camel"):
    question: str
    image_id: str | int
    answer: str | None = None
    types: _Types = msgspec.field(default_factory=_Types)
    annotations: _Mentions = msgspec.field(default_factory=_Mentions)


class GqaBenchmark(Benchmark):
    kind = "gqa"
    description = "GQA: compositional questions generated from scene graphs. Each row has its answer's concept group."
    credit = "GQA: Hudson and Manning 2019, on Visual Genome (Krishna et al. 2017)."
    configs = ("balanced", "all")
    downloads = (
        "https://downloads.cs.stanford.edu/nlp/data/gqa/questions1.2.zip",
        "https://downloads.cs.stanford.edu/nlp/data/gqa/sceneGraphs.zip",
    )
    main_files = ("*_balanced_questions.json", "*_all_questions*.json")
    other_files = ("*_sceneGraphs.json",)

    def splits(self) -> dict[str, Iterator[Row]]:
        patterns = {split: f"{split}_{self.config}_questions*.json" for split in _SPLITS}
        if not self.files(*patterns.values()):
            raise InputError(
                f"{self.source}: has no question file of the {self.config} config, such as "
                f"val_{self.config}_questions.json. --config chooses between balanced and all."
            )
        return {split_name(split): self._rows(split, name) for split, name in patterns.items() if self.files(name)}

    def scene_graphs(self) -> Iterator[SceneGraph]:
        for file in self.files(*self.other_files):
            yield from read_scene_graphs(file)

    def _rows(self, split: str, pattern: str) -> Iterator[Row]:
        boxes: dict[str, dict[str, Box | None]] = {
            graph.image_id: {thing.object_id: thing.box for thing in graph.objects}
            for file in self.files(f"{split}_sceneGraphs.json")
            for graph in read_scene_graphs(file)
        }
        for file in self.files(pattern):
            for question_id, record in keyed_records(file, _Question):
                image_id = str(record.image_id)
                yield {
                    "question_id": question_id,
                    "image_id": image_id,
                    "image": self.photos.find(image_id),
                    "question": record.question,
                    "answer": record.answer,
                    "question_type": record.types.structural,
                    "target_box": boxes.get(image_id, {}).get(record.annotations.main_object() or ""),
                }

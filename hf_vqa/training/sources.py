"""The rows that a run learns from: a dataset's train split, and what its scene graphs add."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from hf_vqa.data.derived import derive_questions, grounding_box
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from hf_vqa.inference.features import located_rows
from hf_vqa.knowledge.scene_graphs import SceneGraph


class TrainingSource:
    """One dataset. Scene graphs of photos outside its train split are never looked at."""

    def __init__(self, dataset: PreparedDataset, derived_questions: float) -> None:
        """`derived_questions` is the most that are added for each of the dataset's own."""
        self.dataset = dataset
        self._images: dict[str, str | None] = {}
        has_given_boxes = False
        for row in dataset.rows("train", ["question_id", "image_id", "image", "answer", "box"]):
            if row["answer"] is None:
                raise InputError(f"{dataset.name}: training question {row['question_id']} has no answer")
            self._images[row["image_id"]] = row["image"]
            has_given_boxes |= row["box"] is not None
        self._packed_graphs: dict[str, bytes] = {}  # a tenth of the memory of the objects themselves
        self._photos_showing: Counter[str] = Counter()
        for graph in self.scene_graphs() if derived_questions and not has_given_boxes else ():
            self._packed_graphs[graph.image_id] = msgspec.msgpack.encode(graph)
            self._photos_showing.update(sorted({thing.name for thing in graph.objects}))
        self._per_graph = derived_questions * dataset.num_rows("train") / max(1, len(self._packed_graphs))

    def scene_graphs(self) -> Iterator[SceneGraph]:
        return (graph for graph in self.dataset.scene_graphs() if graph.image_id in self._images)

    def rows(self) -> Iterator[dict[str, Any]]:
        """The same rows in the same order, each time."""
        unpack = msgspec.msgpack.Decoder(SceneGraph).decode
        for row in located_rows(self.dataset, "train"):
            if row["target_box"] is None and (packed := self._packed_graphs.get(row["image_id"])):
                row["target_box"] = grounding_box(row["question"], row["answer"], unpack(packed))
            yield row
        rng, root = random.Random(0), self.dataset.photo_root
        for image_id, packed in self._packed_graphs.items():
            derived = derive_questions(unpack(packed), self._photos_showing, rng)
            for row in rng.sample(derived, min(len(derived), int(self._per_graph + rng.random()))):
                yield row | {"image": self._images[image_id], "photo_root": root and str(root)}

"""How often an answer's box is on the thing that the question is about."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from hf_vqa.data.derived import grounding_box
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.knowledge.scene_graphs import SceneGraph
from hf_vqa.models.base import Answer
from hf_vqa.models.processing import Row
from hf_vqa.scoring.boxes import box_iou
from hf_vqa.text.normalisation import canonical_answer

LEAST_IOU = 0.5
WHOLE_PHOTO = (0, 0, 1, 1)


class TrueBoxes:
    """A row's `target_box`, or else the box of the one object in its scene graph that it names.

    Example: `TrueBoxes(dataset, "test").of(row)`.
    """

    def __init__(self, dataset: PreparedDataset, split: str) -> None:
        photos = {row["image_id"] for row in dataset.rows(split, ["image_id"])}
        graphs = (graph for graph in dataset.scene_graphs() if graph.image_id in photos)
        self._packed = {graph.image_id: msgspec.msgpack.encode(graph) for graph in graphs}

    def of(self, row: Row) -> Sequence[float] | None:
        if row["target_box"] or row["box"] or row["image_id"] not in self._packed:
            return row["target_box"]
        if canonical_answer(row["answer"]) in ("no", "0"):  # what it names is not there, though a namesake may be
            return None
        graph = msgspec.msgpack.decode(self._packed[row["image_id"]], type=SceneGraph)
        return grounding_box(row["question"], row["answer"], graph)


class BoxAccuracy:
    """Over the rows that have a `target_box` and are not given a box. An answer with no box is a miss.

    Example: after `boxes.add(row, answer)`, `boxes.result()["accuracy"]`, in percent.
    """

    def __init__(self) -> None:
        self._count, self._totals = 0, Counter[str]()

    def add(self, row: Row, answer: Answer) -> None:
        if not row.get("target_box") or row.get("box"):
            return
        true, boxes = np.array(row["target_box"]), np.array(answer.get("boxes") or [answer.get("box") or [0] * 4])
        around = np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])  # a count's target holds every instance
        self._count += 1
        self._totals["boxed"] += bool(around.any())
        self._totals["accuracy"] += bool(box_iou(around, true) >= LEAST_IOU)
        self._totals["whole_photo"] += bool(box_iou(np.array(WHOLE_PHOTO), true) >= LEAST_IOU)

    def result(self) -> dict[str, float] | None:
        """None if there are no true boxes, or the model gives none. `whole_photo` is the control that never looks."""
        if not self._totals["boxed"]:
            return None
        return {name: 100 * total / self._count for name, total in self._totals.items()} | {"count": self._count}

"""Scene graphs, and the DAG paper's task on them (section IV-A): from a photo, a box and a group to the concept."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from hf_vqa.concepts.building import build_label_space
from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace
from hf_vqa.data.builders.benchmark import Benchmark, drawn_split
from hf_vqa.data.splits import splits_of_files
from hf_vqa.data.writing import Row
from hf_vqa.errors import InputError
from hf_vqa.files.sources import Source
from hf_vqa.knowledge.scene_graphs import Box, SceneGraph, read_scene_graphs
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.text.verbs import VERB_OF_FORM

logger = logging.getLogger(__name__)

CONCEPTS = 1_000
_SPLITS = ("train", "validation", "test")
Sense = tuple[str, str]  # a concept, and its role: "object", "attribute" or "relation"


def _labelled_boxes(graph: SceneGraph) -> Iterator[tuple[Sense, Box]]:
    """Leaves out boxes with no area. A relation's box is the union of its two ends."""
    boxes = [box if box and box[0] < box[2] and box[1] < box[3] else None for _, box, *_ in graph.objects]
    for thing, box in zip(graph.objects, boxes, strict=True):
        if box:
            yield (canonical_answer(thing.name), "object"), box
            yield from (((canonical_answer(attribute), "attribute"), box) for attribute in thing.attributes)
    for relation in graph.relations:
        if (a := boxes[relation.subject]) and (b := boxes[relation.object]):
            union = min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
            yield (canonical_answer(relation.name), "relation"), union


def _plain_form(relation: str) -> str:
    """ "Sits on" and "sitting on" are both "sit on"."""
    verb, space, rest = relation.partition(" ")
    return VERB_OF_FORM[verb].plain + space + rest if verb in VERB_OF_FORM else relation


def _rivalries(asked: dict[Sense, str]) -> dict[str, list[str]]:
    """The groups that have more than one concept."""
    members = {name: {sense[0] for sense in asked if asked[sense] == name} for name in sorted({*asked.values()})}
    return {name: sorted(group) for name, group in members.items() if len(group) > 1}


class VisualGenome(Benchmark):
    kind = "visual-genome"
    description = (
        "Concept recognition from scene graphs: given a photo, a box and a concept group, name the concept. "
        f"It covers the {CONCEPTS:,} commonest objects, attributes and relations of the train split."
    )
    credit = (
        "The task: Gao, Wang, Shan and Chen. The boxes and labels belong to the makers of the scene graphs, "
        "which for Visual Genome are Krishna et al. 2017 (CC BY 4.0)."
    )
    downloads = tuple(
        f"https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset/{name}.json.zip"
        for name in ("image_data", "objects", "attributes", "relationships")
    )
    # In order of preference. The reader joins Visual Genome's other files to the one that it is given.
    main_files = (
        "*sceneGraphs*.json",
        "objects.json",
        "*scene_graphs*.json",
        "relationships.json",
        "attributes.json",
    )

    def splits(self) -> dict[str, Iterator[Row]]:
        return {split: self._rows(split) for split in _SPLITS}

    def scene_graphs(self) -> Iterator[SceneGraph]:
        for file in self._graph_files:
            yield from read_scene_graphs(file)

    def label_space(self, answers: Counter[str]) -> LabelSpace:
        return self._task[0]

    @cached_property
    def _graph_files(self) -> list[Source]:
        return next(filter(None, map(self.files, self.main_files)))

    @cached_property
    def _split_of_file(self) -> dict[Source, str | None]:
        return splits_of_files(self._graph_files)

    def _graphs(self, split: str) -> Iterator[SceneGraph]:
        """Files keep the splits that they are named for, and then any others are train. Else photos are drawn."""
        drawn = not any(self._split_of_file.values())
        for file, name in self._split_of_file.items():
            if drawn:
                yield from (one for one in read_scene_graphs(file) if drawn_split(one.image_id) == split)
            elif split == (name or "train"):
                yield from read_scene_graphs(file)

    def _usable_graphs(self, split: str) -> Iterator[SceneGraph]:
        """A box is nothing without its photo, so where some photos are present, the others give no rows."""
        return (graph for graph in self._graphs(split) if self.photos.find(graph.image_id) or not self.photos)

    @cached_property
    def _written_senses(self) -> Counter[Sense]:
        """The train split's labels, as its annotators wrote them. Later splits stand in for a missing train."""
        counted = (
            Counter(sense for graph in self._usable_graphs(split) for sense, _ in _labelled_boxes(graph))
            for split in _SPLITS
        )
        if not (senses := next(filter(None, counted), None)):
            self.photos.report_missing()
            raise InputError(f"{self.source}: has no boxes. Visual Genome's need image_data.json, for photo sizes.")
        return senses

    @cached_property
    def _commonest_forms(self) -> dict[str, str]:
        rarest_first = reversed(self._written_senses.most_common())
        return {_plain_form(name): name for (name, role), _ in rarest_first if role == "relation"}

    def _merged(self, sense: Sense) -> Sense:
        """The relations "wear", "wears" and "wearing" are one concept, under the commonest of those names."""
        name, role = sense
        return (self._commonest_forms.get(_plain_form(name), name), role) if role == "relation" else sense

    @cached_property
    def _task(self) -> tuple[LabelSpace, dict[Sense, str]]:
        """The label space, and the group that each sense is asked under."""
        senses: Counter[Sense] = Counter()
        for sense, count in self._written_senses.items():
            senses[self._merged(sense)] += count
        concepts: Counter[str] = Counter()
        for (concept, _), count in senses.items():
            concepts[concept] += count
        groups = build_label_space(concept for concept, _ in concepts.most_common(CONCEPTS)).groups
        groups.pop(YES_NO_GROUP, None)

        def group_of(concept: str, role: str) -> str:
            """The object "orange" goes with other objects, and the attribute with other attributes."""
            rivals = {name: set(group) - {concept} for name, group in groups.items() if concept in group}
            best = max(rivals, key=lambda name: sum(senses[rival, role] for rival in rivals[name]))
            return f"{best} relation" if role == "relation" else best  # "ski on" is no rival of "skis"

        kept = {concept for group in groups.values() for concept in group}
        asked = {sense: group_of(*sense) for sense in senses if sense[0] in kept}
        # Naming a group of one would give the answer away, so such concepts are one another's rivals.
        rivalries = _rivalries(asked)
        asked = {sense: group if group in rivalries else f"other {sense[1]}" for sense, group in asked.items()}
        rivalries = _rivalries(asked)
        if not rivalries:
            raise InputError(f"{self.source}: no two concepts share a group, so there is nothing to tell apart")
        return LabelSpace(rivalries), {sense: group for sense, group in asked.items() if group in rivalries}

    def _rows(self, split: str) -> Iterator[Row]:
        groups, left_out = self._task[1], 0
        for graph in self._usable_graphs(split):
            labels = dict.fromkeys((self._merged(sense), box) for sense, box in _labelled_boxes(graph))
            for number, (sense, box) in enumerate(labels):
                if sense not in groups:
                    left_out += 1
                    continue
                yield {
                    "question_id": f"{graph.image_id}-{number}",
                    "image_id": graph.image_id,
                    "image": self.photos.find(graph.image_id),
                    "question": f"Which {groups[sense]} is this?",
                    "answer": sense[0],
                    "question_type": sense[1],
                    "group": groups[sense],
                    "box": box,
                }
        if left_out:
            logger.info(f"{split}: {left_out:,} labels are outside the task, being rare or having no rival.")

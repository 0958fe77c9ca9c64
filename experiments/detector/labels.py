"""The starter's examples: COCO's boxes under varied names, what questions mention, and OWL-ViT's boxes."""

import json
import random
from collections import Counter, defaultdict
from pathlib import Path

import torch
from mentions import is_held_out, mentions, read_questions, visible_nouns
from photos import boxes_by_name, coco_classes, coco_photos
from safetensors import safe_open

from hf_vqa.data.generator.english import is_person
from hf_vqa.knowledge.scene_graphs import Box, SceneGraph
from hf_vqa.scoring.boxes import box_area, box_intersection, box_iou
from hf_vqa.text.inflection import singular
from hf_vqa.training.detector_examples import Example, respelt

SYNONYMS = {
    "airplane": ["plane", "jet", "aircraft"],
    "baseball bat": ["bat"],
    "bicycle": ["bike"],
    "cell phone": ["phone", "cellphone"],
    "couch": ["sofa"],
    "cow": ["cattle"],
    "donut": ["doughnut"],
    "fire hydrant": ["hydrant"],
    "laptop": ["laptop computer"],
    "motorcycle": ["motorbike"],
    "parking meter": ["meter"],
    "person": ["people", "human"],
    "potted plant": ["houseplant"],
    "remote": ["remote control", "controller"],
    "suitcase": ["luggage"],
    "tie": ["necktie"],
    "traffic light": ["stoplight", "traffic signal"],
    "tv": ["television"],
}
KINDS = {
    "animal": {"bear", "bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep", "zebra"},
    "appliance": {"microwave", "oven", "toaster"},
    "fruit": {"apple", "banana", "orange"},
    "utensil": {"fork", "knife", "spoon"},
    "vegetable": {"broccoli", "carrot"},
    "vehicle": {"airplane", "bicycle", "boat", "car", "motorcycle", "truck"},
}
MALE, FEMALE = ["man", "boy", "guy"], ["woman", "girl", "lady"]
OWL_SURE, OWL_IF_MENTIONED, OWL_ABSENT = 0.15, 0.04, 0.01  # its scores
COCO_DOUBT, OWL_DOUBT, UNRELATED_DOUBT = 0.01, 0.05, 0.15


def key(phrase: str) -> str:
    return " ".join(map(singular, phrase.split()))


class Labeller:
    """Makes each photo's examples. No held-out class is among them, by any name, as present or as absent."""

    def __init__(self, data: Path, owl: Path, seed: int) -> None:
        self.chance = random.Random(seed)
        self.taught, self.held_out = coco_classes(data)
        self.class_of = {key(word): name for name in self.taught for word in (name, *SYNONYMS.get(name, ()))}
        questions = read_questions(data, "train")
        self.mentioned = mentions([*questions, *read_questions(data, "validation")], visible_nouns(questions))
        self.owl = safe_open(owl, "pt")
        self.owl_nouns, self.owl_photos = json.loads(self.owl.metadata()["nouns"]), set(self.owl.keys())
        self.owl_uses: Counter[str] = Counter()
        self.together: dict[str, Counter[str]] = defaultdict(Counter)
        self.uses: Counter[str] = Counter()
        for _, graph in coco_photos(data, "train"):
            names = [name for name in boxes_by_name(graph) if name in self.taught]
            for name in names:
                self.together[name].update(names)
            self.uses.update(noun for noun in self.mentioned[graph.image_id] if self.is_further(noun))
        self.uses.update(filter(self.is_further, self.owl_nouns))
        everywhere = Counter(
            key(noun) for nouns in mentions(questions, visible_nouns(questions)).values() for noun in nouns
        )
        self.familiar = {noun: everywhere[key(noun)] for noun in self.owl_nouns if everywhere[key(noun)] >= 3}

    def is_further(self, noun: str) -> bool:
        """Whether COCO's boxes say nothing of it."""
        return not (key(noun) in self.class_of or key(noun) in KINDS or is_held_out(noun))

    def __call__(self, graph: SceneGraph) -> list[Example]:
        boxes = boxes_by_name(graph)
        said = {noun: there for noun, there in self.mentioned[graph.image_id].items() if self.is_further(noun)}
        found = self.coco_things(boxes) + self.owl_things(graph, boxes, said) + self.people(boxes, said)
        found += [Example(noun, there) for noun, there in said.items()] + self.unrelated(boxes)
        return list({key(example.phrase): example for example in reversed(found)}.values())

    def coco_things(self, boxes: dict[str, tuple[Box, ...]]) -> list[Example]:
        """Absent classes are drawn both evenly and by how often they go with what is there."""
        chance, here = self.chance, [name for name in boxes if name in self.taught]
        likely = sum((self.together[name] for name in here), Counter(self.taught))
        absent = [name for name in self.taught if name not in boxes]
        drawn = [
            chance.choice(absent),
            *chance.choices(absent, [likely[name] for name in absent], k=1 + len(here) // 3),
        ]
        examples = [Example(name, True, boxes[name]) for name in here]
        examples += [Example(name, False, doubt=COCO_DOUBT) for name in drawn]
        for at, example in enumerate(examples):
            if example.phrase in SYNONYMS and chance.random() < 0.4:
                examples[at] = example._replace(phrase=chance.choice(SYNONYMS[example.phrase]))
        kind = chance.choice(list(KINDS))
        members = tuple(box for name in here if name in KINDS[kind] for box in boxes[name])
        if members and not boxes.keys() & {"bus", "train", "refrigerator"}:
            examples.append(Example(kind, True, members, counted=kind == "animal"))
        elif kind == "animal" and not members and chance.random() < 0.5:
            examples.append(Example(kind, False, doubt=UNRELATED_DOUBT))
        return [respelt(example, chance) for example in examples]

    def people(self, boxes: dict[str, tuple[Box, ...]], said: dict[str, bool]) -> list[Example]:
        """With nobody there is no man. With one person, the man is that person, and there is no woman."""
        if "person" not in boxes:
            nobody = Example(self.chance.choice([*MALE, *FEMALE, "man", "child", "player"]), False, doubt=COCO_DOUBT)
            return [] if any(map(is_person, said)) else [respelt(nobody, self.chance)]
        named = [noun for noun in said if said[noun] and is_person(noun) and len(boxes["person"]) == 1]
        examples = [Example(noun, True, boxes["person"]) for noun in named]
        for these, others in ((MALE, FEMALE), (FEMALE, MALE)):
            if set(named) & set(these):
                examples.append(Example(self.chance.choice(others), False, doubt=OWL_DOUBT))
        return examples

    def owl_things(self, graph: SceneGraph, boxes: dict[str, tuple[Box, ...]], said: dict[str, bool]) -> list[Example]:
        """Up to five things that OWL-ViT sees, rarer nouns first, and two that it does not."""
        if graph.image_id not in self.owl_photos:
            return []
        held_out = torch.tensor([box for name in self.held_out for box in boxes.get(name, ())]).view(-1, 1, 4)
        seen, unseen = {}, []
        found = self.owl.get_tensor(graph.image_id).float()
        # A box that fits another noun much better is that other thing.
        rival = (found[:, 0, 0] * (box_iou(found[:, None, 0, 1:], found[:, 0, 1:]) > 0.8)).amax(1)
        for noun, rows, rival_score in zip(self.owl_nouns, found, rival.tolist(), strict=True):
            best = float(rows[0, 0])
            if not self.is_further(noun) or is_person(noun):
                continue
            if best < OWL_ABSENT and noun not in said:
                unseen.append(noun)
            elif (
                best > (OWL_IF_MENTIONED if said.get(noun) else max(OWL_SURE, 0.7 * rival_score))
                and noun in self.familiar
            ):
                kept = _distinct(rows[rows[:, 0] > 0.6 * best, 1:])
                if not (box_iou(held_out, kept) > 0.5).any():
                    seen[noun] = Example(
                        noun, True, tuple(map(tuple, kept.tolist())), False, 0 if noun in said else OWL_DOUBT
                    )
        chosen = sorted(
            seen, key=lambda noun: (noun not in said, self.owl_uses[key(noun)] / self.familiar[noun] ** 0.5)
        )
        chosen = list({key(noun): noun for noun in chosen}.values())[:5]
        self.owl_uses.update(map(key, chosen))
        drawn = self.chance.choices(unseen, [self.uses[noun] + self.owl_uses[key(noun)] for noun in unseen], k=2)
        return [seen[noun] for noun in chosen] + [Example(noun, False, doubt=OWL_DOUBT) for noun in drawn]

    def unrelated(self, boxes: dict[str, tuple[Box, ...]]) -> list[Example]:
        """A noun from another photo's question is nearly always absent, unless it means a person."""
        [noun] = self.chance.choices(list(self.uses), list(self.uses.values()))
        return [] if is_person(noun) and "person" in boxes else [Example(noun, False, doubt=UNRELATED_DOUBT)]


def _distinct(boxes: torch.Tensor) -> torch.Tensor:
    """Drops each box that lies mostly on a better one, or under it."""
    shared = box_intersection(boxes[:, None], boxes) / torch.minimum(box_area(boxes)[:, None], box_area(boxes))
    return boxes[(shared.tril(-1) < 0.6).all(1)]

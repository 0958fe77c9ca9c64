"""The questions from which starter-dag learns how far to believe its decoder and its detector.

None is about a photo that the detector learnt from, and none comes from GQA test-dev or VRD.
"""

import gzip
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data.table import read_questions
from hf_vqa.knowledge.scene_graphs import SceneGraph, read_scene_graphs
from hf_vqa.text.inflection import plural, with_article

COCO_PHOTOS, DAQUAR_PHOTOS = 450, 150
FAMILIAR_QUESTIONS = 8000
ABSENT_COUNTS = 0.7  # of the photos. More would count more small things as 0, and fewer would count more absent ones
VISIBLE = 0.01  # of the photo's area
OPPOSITES = [
    pair
    for words in [("left", "right"), ("above", "below"), ("behind", "in front of")]
    for pair in (words, words[::-1])
]
LONGER = ("{}", "it is {}", "{} in the picture", "some kind of {}", "the {} one")
ABOUT = ("What color is the {}?", "What is the {} made of?", "What is next to the {}?", "Is the {} large?")


def row(photo: Path, question: str, answer: str | None, **more: object) -> dict:
    return {"image": photo.name, "photo_root": str(photo.parent), "question": question, "answer": answer} | more


def graphs_of(data: Path) -> list[tuple[Path, SceneGraph]]:
    return [
        (data / name / "images" / f"{graph.image_id}.jpg", graph)
        for name in ("coco-large", "coco")
        for graph in list(read_scene_graphs(data / name / "validation_sceneGraphs.json"))[:COCO_PHOTOS]
    ]


def asked_by_people(data: Path) -> dict[str, list[dict]]:
    """BLIP was trained on COCO's photos and never saw DAQUAR's, so the two show it at its best and at its worst."""
    photos = {photo for photo, _ in graphs_of(data)}
    coco = [
        it
        for it in read_questions(data / "coco/questions.csv", None, "validation")
        if data / "coco" / it["image"] in photos
    ]
    daquar = list(read_questions(data / "daquar/questions.csv", None, "train"))
    chosen = set(random.Random(0).sample(sorted({it["image"] for it in daquar}), DAQUAR_PHOTOS))
    sets = {"coco": coco, "daquar": [it for it in daquar if it["image"] in chosen]}
    return {
        name: [row(data / name / it["image"], it["question"], it["answer"].lower()) for it in rows]
        for name, rows in sets.items()
    }


def wordings(data: Path) -> tuple[list[str], list[str]]:
    """Questions with no photos: people's, on which BLIP was trained, and the templated ones of GQA's `val` split."""
    files = "vqa-v2/v2_OpenEnded_mscoco_train2014_questions.json.gz", "gqa/val_balanced_questions.json.gz"
    vqa, gqa = (json.loads(gzip.decompress((data / file).read_bytes())) for file in files)
    familiar = random.Random(0).sample(vqa["questions"], FAMILIAR_QUESTIONS)
    return [it["question"] for it in familiar], [it["question"] for it in gqa.values()]


def made_from_answers(daquar: list[dict]) -> Iterator[dict]:
    """Yes/no and either/or questions on photos that BLIP never saw. DAQUAR has none, so its answers are put to it."""
    rng = random.Random(0)
    pattern = re.compile(r"what (?:is|are) (?:found )?((?:on|in|to|under|above|below|behind|near|next|beside)\b.*)")
    placed = [
        (it, found[1]) for it in daquar if (found := pattern.fullmatch(it["question"])) and "," not in it["answer"]
    ]
    for it, place in placed:
        true, other = it["answer"], rng.choice(placed)[0]["answer"]
        if other == true:
            continue
        asked = rng.choice([true, other])
        wording = rng.choice(["Is there {a} {place}?", "Do you see {a} {place}?", "Is the thing {place} {a}?"])
        yield it | {
            "question": wording.format(a=with_article(asked), place=place),
            "answer": "yes" if asked == true else "no",
        }
        if side := next((pair for pair in OPPOSITES if re.search(rf"\b{pair[0]}\b", place)), None):
            is_true = rng.random() < 0.5
            worded = place if is_true else place.replace(*side, 1)
            yield it | {"question": f"Is the {true} {worded}?", "answer": "yes" if is_true else "no"}


def with_choices(rows: list[dict], space: LabelSpace) -> Iterator[dict]:
    """Each true answer with three others of its group that are as common, half of the time in longer words."""
    rng, answers = random.Random(0), defaultdict(list)
    known = [it for it in rows if it["answer"] in space and not it["answer"].isdigit()]
    for it in known:
        answers[space.groups_of(it["answer"])[0]].append(it["answer"])
    for it in known:
        pool = answers[space.groups_of(it["answer"])[0]]
        choices = list(dict.fromkeys([it["answer"], *rng.sample(pool, len(pool))]))[:4]
        if len(choices) == 4:
            wordings = rng.choice([LONGER[:1], LONGER])
            yield it | {"choices": [rng.choice(wordings).format(choice) for choice in choices]}


def made_from_boxes(data: Path) -> Iterator[dict]:
    """Questions on counts, existence and sides with their answers, and others with `is_absent` for their premise."""
    rng, graphs = random.Random(0), graphs_of(data)
    names = [name for _, graph in graphs for name in sorted({thing.name for thing in graph.objects})]
    for photo, graph in graphs:
        boxes = defaultdict(list)
        for thing in graph.objects:
            boxes[thing.name].append(thing.box)
        visible = [
            name for name, its in boxes.items() if min((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in its) >= VISIBLE
        ]
        if not visible:
            continue
        there, absent = rng.choice(visible), rng.choice([name for name in names if name not in boxes])
        for name in (there, absent):
            yield row(photo, rng.choice(ABOUT).format(name), None, is_absent=name is absent)
        for name in [*rng.sample(sorted(boxes), min(2, len(boxes))), *[absent] * (rng.random() < ABSENT_COUNTS)]:
            yield row(photo, f"How many {plural(name)} are there?", str(len(boxes.get(name, ()))))
        sought = rng.choice([there, absent])
        wording = rng.choice(["Is there {} in the picture?", "Do you see {}?", "Is there {} or {}?"])
        rival = with_article(rng.choice([name for name in names if name not in boxes]))
        yield row(photo, wording.format(with_article(sought), rival), "yes" if sought is there else "no")
        centres = {name: (boxes[name][0][0] + boxes[name][0][2]) / 2 for name in visible if len(boxes[name]) == 1}
        if centres:
            yield from sides(photo, centres, rng)


def sides(photo: Path, centres: dict[str, float], rng: random.Random) -> Iterator[dict]:
    name, *others = rng.sample(sorted(centres), min(2, len(centres)))
    reference = f" of the {others[0]}" if others else ""
    lead = (centres[others[0]] if others else 0.5) - centres[name]
    if abs(lead) > 0.05:
        side, asked = "left" if lead > 0 else "right", rng.choice(["left", "right"])
        yield row(photo, f"Is the {name} to the left or to the right{reference}?", side)
        yield row(photo, f"Is the {name} on the {asked}{reference}?", "yes" if asked == side else "no")

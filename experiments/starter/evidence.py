"""Measures a model's evidence through the pipeline: `python experiments/starter/evidence.py DATA SPLIT [MODEL]`.

The photos are coco-large's. The questions about absent things are worded unlike any that the weights were fitted on.
"""

import json
import random
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

import torch
from PIL import Image

import hf_vqa
from hf_vqa.knowledge.scene_graphs import SceneGraph, read_scene_graphs
from hf_vqa.scoring.boxes import box_iou
from hf_vqa.text.inflection import plural

sys.path[:0] = [str(Path(__file__).parents[1] / "detector"), str(Path(__file__).parents[2] / "benchmarks")]
from peers import Blip  # noqa: E402
from photos import coco_classes  # noqa: E402

LARGE = 0.01  # of the photo
GREY = (124, 116, 104)
WORDINGS = (
    "How old does the {} look?",
    "What is behind that {}?",
    "Does the {} seem clean?",
    "Tell me the {}'s size.",
)
NEVER_THERE = ("accordion", "cactus", "canoe", "kangaroo", "lawn mower", "microscope", "penguin", "tractor", "violin")
results: dict[str, list[bool]] = defaultdict(list)


def ask(photo: Image.Image, question: str, **options: bool) -> dict:
    return vqa(photo, question, top_k=1, **options)[0]


def area(box: tuple[float, ...]) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def pixels(box: tuple[float, ...], photo: Image.Image) -> list[int]:
    return [round(edge * side) for edge, side in zip(box, photo.size * 2, strict=True)]


def measure_box(photo: Image.Image, name: str, truth: list[int], group: str) -> None:
    question = f"What color is the {name}?"
    answer = ask(photo, question)
    for title, box in [("box", answer["box"]), ("box, whole photo", [0, 0, *photo.size])]:
        is_right = box is not None and box_iou(torch.tensor(box).float(), torch.tensor(truth).float()) >= 0.5
        results[f"{title} ({group})"].append(bool(is_right))
    if box := answer["box"]:
        width, height = box[2] - box[0], box[3] - box[1]
        corners = [(rng.randint(0, photo.width - width), rng.randint(0, photo.height - height)) for _ in range(50)]
        others = [[x, y, x + width, y + height] for x, y in corners]
        apart = [it for it in others if box_iou(torch.tensor(it).float(), torch.tensor(box).float()) == 0]
        for title, region in [("its box", box), ("another region", apart[0])] if apart else ():
            erased = photo.copy()
            erased.paste(GREY, region)
            results[f"answer changes on deleting {title}"].append(ask(erased, question)["answer"] != answer["answer"])


def measure_photo(path: Path, graph: SceneGraph) -> None:
    photo, boxes = Image.open(path).convert("RGB"), defaultdict(list)
    for thing in graph.objects:
        boxes[thing.name].append(thing.box)
    for name, its in boxes.items():
        if max(map(area, its)) >= LARGE:
            group = "held out" if name in classes["held out"] else "taught"
            results["present things declined"].append(ask(photo, rng.choice(WORDINGS).format(name))["answer"] is None)
            if len(its) == 1:
                measure_box(photo, name, pixels(its[0], photo), group)
    for group, names in classes.items():
        name = rng.choice([name for name in names if name not in boxes])
        results[f"absent things declined ({group})"].append(
            ask(photo, rng.choice(WORDINGS).format(name))["answer"] is None
        )
        results["absent things counted as 0"].append(
            ask(photo, f"How many {plural(name)} are there?")["answer"] == "0"
        )
    counted = [name for name, its in boxes.items() if len(its) <= 5]
    for name in rng.sample(counted, min(2, len(counted))):
        question, count = f"How many {plural(name)} are there?", str(len(boxes[name]))
        answer = ask(photo, question)
        results["counts of 1 to 5"].append(answer["answer"] == count)
        results["counts of 1 to 5, stock BLIP"].append(blip.follow_up(path, question) == count)
        results["counts of 1 to 5, always 1"].append(count == "1")
        results["counts that agree with their boxes"].append(answer["answer"] == str(len(answer["boxes"])))


if __name__ == "__main__":
    data, rng, vqa, blip = Path(sys.argv[1]), random.Random(0), hf_vqa.pipeline(*sys.argv[3:]), Blip()
    classes = dict(zip(("taught", "held out", "not in COCO"), (*coco_classes(data), NEVER_THERE), strict=True))
    for graph in read_scene_graphs(data / "coco-large" / f"{sys.argv[2]}_sceneGraphs.json"):
        measure_photo(data / "coco-large" / "images" / f"{graph.image_id}.jpg", graph)
    print(
        json.dumps(
            {name: f"{100 * mean(marks):.1f} of {len(marks)}" for name, marks in sorted(results.items())}, indent=2
        )
    )

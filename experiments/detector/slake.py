"""Do a user's scene graphs teach the detector their domain? Fine-tunes it on SLAKE's training photos.

python experiments/detector/slake.py DATA detector.safetensors [--split test] [--graphs 50]

The control for boxes is each name's mean box in training. Absent things are names from the split's other photos.
"""

import argparse
import csv
import json
import random
from pathlib import Path

import torch
from evidence import Case, figures, load_detector
from photos import Photo, boxes_by_name, encoded

from hf_vqa.hardware import default_device
from hf_vqa.knowledge.scene_graphs import read_scene_graphs
from hf_vqa.models.dag.running import detect
from hf_vqa.training.detector import train_detector


def slake_photos(data: Path, split: str) -> list[Photo]:
    with (data / "slake/questions.csv").open(encoding="utf-8") as table:
        paths = {Path(row["image"]).stem: row["image"] for row in csv.DictReader(table) if row["split"] == split}
    graphs = read_scene_graphs(data / "slake/sceneGraphs.json")
    return [Photo(data / "slake" / paths[graph.image_id], graph) for graph in graphs if graph.image_id in paths]


def slake_cases(photos: list[Photo]) -> list[Case]:
    chance, cases = random.Random(0), []
    names = [name for photo in photos for name in boxes_by_name(photo.graph)]
    for at, photo in enumerate(photos):
        here = boxes_by_name(photo.graph)
        cases += [Case(at, name, "SLAKE", True, boxes) for name, boxes in here.items()]
        cases += [Case(at, name, "SLAKE", False) for name in chance.sample([it for it in names if it not in here], 2)]
    return cases


def measure(data: Path, weights: Path, split: str, graphs: int | None) -> dict[str, dict[str, str]]:
    taught, photos = slake_photos(data, "train"), slake_photos(data, split)
    taught = random.Random(0).sample(taught, graphs or len(taught))
    (encoder, taught_patches), (_, patches) = encoded(taught), encoded(photos)
    before = load_detector(weights).to(default_device())
    after = train_detector(before, encoder, [photo.graph for photo in taught], taught_patches)
    things, cases = [thing for photo in taught for thing in photo.graph.objects], slake_cases(photos)
    usual = {
        name: torch.tensor([thing.box for thing in things if thing.name == name]).mean(0)
        for name in {thing.name for thing in things}
    }
    asked = [patches[case.photo] for case in cases], [case.phrase for case in cases]
    return {
        name: figures(cases, detect(detector, encoder, *asked), {}, usual)
        for name, detector in {"before": before, "after": after}.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--graphs", type=int, help="learn from only this many")
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))

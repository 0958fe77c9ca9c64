"""Measures a detector's boxes, presence and counts on COCO, with the classes that it never learnt apart.

python experiments/detector/evidence.py DATA detector.safetensors [--split test] [--resolution 288]

Boxes, counts and COCO's classes use coco-large. "Mentioned" and "no person" use coco, which has questions.
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import torch
from labels import key
from mentions import mentions, read_questions, visible_nouns
from photos import Photo, boxes_by_name, coco_classes, coco_photos, encoded
from safetensors.torch import load_file

from hf_vqa.data.generator.english import is_person
from hf_vqa.hardware import default_device
from hf_vqa.knowledge.scene_graphs import Box
from hf_vqa.models.dag.boxes import SAME_THING
from hf_vqa.models.dag.detection import Detector
from hf_vqa.models.dag.running import detect
from hf_vqa.runtime.probing import Detection
from hf_vqa.scoring.boxes import box_area, box_iou
from hf_vqa.text.inflection import plural
from hf_vqa.vision.decoding import decode, name_tokens, prefix_numbers
from hf_vqa.vision.fusion import FusionEncoder, Patches
from hf_vqa.vision.spec import RESOLUTION

LARGE = 0.01  # of the photo
MIDDLE = torch.tensor([0.15, 0.15, 0.85, 0.85])


class Case(NamedTuple):
    photo: int
    phrase: str
    group: str
    present: bool
    boxes: tuple[Box, ...] = ()
    for_count: bool = False


def class_cases(data: Path, photos: Sequence[Photo]) -> list[Case]:
    """Every class that is there, in the singular and to be counted, and two of each group that are not."""
    chance, cases = random.Random(0), []
    groups = dict(zip(("taught", "held out"), coco_classes(data), strict=True))
    for at, photo in enumerate(photos):
        here = boxes_by_name(photo.graph)
        for group, names in groups.items():
            for name in (name for name in names if name in here):
                cases.append(Case(at, name, group, True, here[name]))
                if len(here[name]) <= 5:
                    cases.append(Case(at, plural(name), group, True, here[name], for_count=True))
            first, second = chance.sample([name for name in names if name not in here], 2)
            cases += [Case(at, first, group, False), Case(at, plural(second), group, False, for_count=True)]
    return cases


def noun_cases(data: Path, split: str, photos: Sequence[Photo]) -> list[Case]:
    """Nouns that COCO lacks: where a question mentions them, and on another photo, where most are absent."""
    chance, cases = random.Random(0), []
    said = mentions(read_questions(data, split), visible_nouns(read_questions(data, "train")))
    classes = {key(name).split()[-1] for names in coco_classes(data) for name in names}
    further = {
        photo: [noun for noun in nouns if nouns[noun] and key(noun).split()[-1] not in classes]
        for photo, nouns in said.items()
    }
    things = [noun for nouns in further.values() for noun in nouns if not is_person(noun)]
    for at, photo in enumerate(photos):
        if photo.graph.image_id in further:
            cases += [Case(at, noun, "mentioned", True) for noun in further[photo.graph.image_id]]
            cases.append(Case(at, chance.choice(things), "mentioned", False))
            if "person" not in boxes_by_name(photo.graph):
                cases.append(Case(at, "man", "man, with no person", False))
    return cases


def blip_counts(encoder: FusionEncoder, photo: Patches, phrase: str) -> torch.Tensor:
    """The decoder's log-probabilities of 0 to 20."""
    numbers = name_tokens(encoder, [str(number) for number in range(21)])
    [decoded] = decode(encoder, encoder(photo, encoder.tokenize([f"How many {phrase} are there?"])), [numbers])
    likelihoods = dict(zip(decoded.leaves.tolist(), decoded.likelihoods.tolist(), strict=True))
    return torch.tensor([likelihoods[prefix_numbers(tokens)[-1]] for tokens in numbers])


def figures(
    cases: Sequence[Case], found: Sequence[Detection], blip: dict[Case, torch.Tensor], usual: dict[str, torch.Tensor]
) -> dict[str, str]:
    """Percentages, each with its number of cases. The control's box is the name's `usual` one, or the middle."""
    results: dict[str, list[bool]] = defaultdict(list)
    for case, detection in zip(cases, found, strict=True):
        truth, outcomes = torch.tensor(case.boxes).view(-1, 4), {}
        is_large = not case.boxes or bool(box_area(truth).max() >= LARGE)
        if not case.present:
            outcomes["absent things rejected"] = detection.presence < 0
        elif not case.for_count:
            outcomes[f"present things {'' if is_large else 'under 1% '}rejected"] = detection.presence < 0
        if len(truth) == 1 and is_large and not case.for_count:
            outcomes["boxes right"] = box_iou(torch.tensor(detection.boxes[0]), truth[0]) >= SAME_THING
            outcomes["boxes right, control"] = box_iou(usual.get(case.phrase, MIDDLE), truth[0]) >= SAME_THING
        if case in blip:
            own, title = torch.tensor(detection.count_logits), "counts of 1 to 5" if case.present else "counts of 0"
            for name, logits in {"": own, ", BLIP": blip[case], ", product": own + blip[case][: len(own)]}.items():
                outcomes[f"{title} right{name}"] = logits.argmax() == len(truth)
            if case.present:
                outcomes[f"{title} right, control"] = len(truth) == 1
        for name, outcome in outcomes.items():
            results[f"{name} ({case.group})"].append(bool(outcome))
    return {name: f"{100 * mean(results[name]):.1f} of {len(results[name])}" for name in sorted(results)}


def load_detector(path: Path) -> Detector:
    detector = Detector(feature_size=768, attention_maps=144)
    detector.load_state_dict(load_file(path))
    return detector.eval()


def measure(data: Path, weights: Path, split: str, resolution: int) -> dict[str, str]:
    photos = coco_photos(data, split)
    large = [photo for photo in photos if photo.path.parent.parent.name == "coco-large"]  # they come first
    cases = [*class_cases(data, large), *noun_cases(data, split, photos)]
    encoder, patches = encoded(photos, resolution)
    detector = load_detector(weights).to(default_device())
    found = detect(detector, encoder, [patches[case.photo] for case in cases], [case.phrase for case in cases])
    blip = {case: blip_counts(encoder, patches[case.photo], case.phrase) for case in cases if case.for_count}
    return figures(cases, found, blip, {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--resolution", type=int, default=RESOLUTION)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))

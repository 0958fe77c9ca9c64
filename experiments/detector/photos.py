"""Which COCO photos and classes the starter's detector may learn from."""

import random
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hf_vqa.hardware import default_device
from hf_vqa.knowledge.scene_graphs import Box, SceneGraph, read_scene_graphs
from hf_vqa.vision.blip import fusion_encoder
from hf_vqa.vision.extraction import PhotoCrop, extract, open_store
from hf_vqa.vision.fusion import FusionEncoder, Patches
from hf_vqa.vision.spec import FUSION_BACKBONE, RESOLUTION, FeatureSpec

SMALL_PHOTOS = {"train": 1400, "validation": 250, "test": 200}  # from coco/, beside all of coco-large/


class Photo(NamedTuple):
    path: Path
    graph: SceneGraph


def coco_photos(data: Path, split: str) -> list[Photo]:
    return [
        Photo(data / folder / "images" / f"{graph.image_id}.jpg", graph)
        for folder, most in (("coco-large", None), ("coco", SMALL_PHOTOS[split]))
        for graph in islice(read_scene_graphs(data / folder / f"{split}_sceneGraphs.json"), most)
    ]


def coco_classes(data: Path) -> tuple[list[str], list[str]]:
    """The 60 classes that are taught, and the 20 that are held out."""
    graphs = read_scene_graphs(data / "coco/train_sceneGraphs.json")
    names = {thing.name for graph in graphs for thing in graph.objects}
    held_out = random.Random(0).sample(sorted(names - {"person"}), 20)
    return sorted(names.difference(held_out)), sorted(held_out)


def encoded(photos: list[Photo], resolution: int = RESOLUTION) -> tuple[FusionEncoder, list[Patches]]:
    spec = FeatureSpec.for_backbone(FUSION_BACKBONE, resolution)
    store = open_store(spec)
    keys = extract([PhotoCrop(photo.path) for photo in photos], store)
    return fusion_encoder(spec, default_device()), [Patches(key, store[key][0]) for key in keys]


def boxes_by_name(graph: SceneGraph) -> dict[str, tuple[Box, ...]]:
    names = dict.fromkeys(thing.name for thing in graph.objects)
    return {name: tuple(thing.box for thing in graph.objects if thing.name == name and thing.box) for name in names}

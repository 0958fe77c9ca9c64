"""From photos on disk: one answer against BLIP, and extraction against the bare backbone."""

import os
from collections.abc import Iterator
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from peers import Blip
from PIL import Image
from skimage import data
from timing import in_turns
from transformers import SiglipVisionModel

import hf_vqa
from hf_vqa.hardware import default_device, fast_dtype
from hf_vqa.pretrained import quietly
from hf_vqa.vision import extraction
from hf_vqa.vision.backbones import Backbone
from hf_vqa.vision.spec import DEFAULT_BACKBONE, FeatureSpec

MODEL = os.environ.get("HF_VQA_MODEL", "starter-dag")
QUESTIONS = (
    "What color is the cup?",
    "Is there a cat in the picture?",
    "How many people are there?",
    "What is the woman wearing?",
    "Where was this photo taken?",
    "What is on the table next to the spoon?",
)


def new_photos(folder: Path, number: int, size: tuple[int, int]) -> list[Path]:
    """Real photos as JPEG files, each cropped differently, so that no cache has seen one."""
    originals = [Image.fromarray(load()) for load in (data.astronaut, data.chelsea, data.coffee, data.rocket)]
    paths = [folder / f"{size[0]}-{at}.jpg" for at in range(number)]
    for at, (path, photo) in enumerate(zip(paths, cycle(originals))):
        photo.crop((at // 4 % 64, at // 256, *photo.size)).resize(size).save(path, quality=90)
    return paths


def photo(quick: bool) -> dict[str, float]:
    vqa, blip, rounds, results = hf_vqa.pipeline(MODEL), Blip(), 1 if quick else 12, {}
    with TemporaryDirectory() as folder:
        for suffix, size in [("", (640, 480)), ("_12_megapixels", (4000, 3000))]:
            photos = new_photos(Path(folder), rounds + 1, size)
            ours, theirs = zip(photos, cycle(QUESTIONS)), zip(photos, cycle(QUESTIONS))
            took = in_turns(
                {"blip": lambda asks=theirs: blip.answer(*next(asks)), "dag": lambda asks=ours: vqa(*next(asks))},
                rounds,
            )
            results[f"ratio{suffix}"] = took["blip"] / took["dag"]
            results |= {f"{name}_seconds{suffix}": time for name, time in took.items()}
    return results


def follow_up(quick: bool) -> dict[str, float]:
    vqa, blip = hf_vqa.pipeline(MODEL), Blip()
    with TemporaryDirectory() as folder:
        [path] = new_photos(Path(folder), 1, (640, 480))
        ours, theirs = cycle(QUESTIONS), cycle(QUESTIONS)
        took = in_turns(
            {"blip": lambda: blip.follow_up(path, next(theirs)), "dag": lambda: vqa(path, next(ours))},
            1 if quick else 12,
        )
    return {"ratio": took["blip"] / took["dag"], "blip_seconds": took["blip"], "dag_seconds": took["dag"]}


def evidence(quick: bool) -> dict[str, float]:
    """What the parser, the detector and their probes add to a new photo and question."""
    pipelines, rounds = {"with": hf_vqa.pipeline(MODEL), "without": hf_vqa.pipeline(MODEL)}, 1 if quick else 24
    pipelines["without"].model.evidence = None
    with TemporaryDirectory() as folder:
        photos, questions = (
            iter(new_photos(Path(folder), 2 * rounds + 2, (640, 480))),
            {it: cycle(QUESTIONS) for it in pipelines},
        )
        took = in_turns(
            {it: lambda it=it: pipelines[it](next(photos), next(questions[it])) for it in pipelines}, rounds
        )
    return {"ratio": took["with"] / took["without"]} | {f"seconds_{name}": time for name, time in took.items()}


def extract(quick: bool) -> dict[str, float]:
    """The bare backbone gets ready tensors, in the machine's fastest precision, and saves nothing."""
    device, rounds = default_device(), 1 if quick else 3
    per_turn = 4 if quick else 16 if device.type == "cpu" else 1024
    with quietly():
        bare = SiglipVisionModel.from_pretrained(DEFAULT_BACKBONE, dtype=fast_dtype(device)).to(device)
    pixels = torch.randn(per_turn, 3, 224, 224, dtype=bare.dtype, device=device)
    with TemporaryDirectory() as folder, torch.inference_mode():
        photos = new_photos(Path(folder), per_turn, (640, 480))
        spec, turns = FeatureSpec.for_backbone(DEFAULT_BACKBONE), count()
        stores: Iterator = (extraction.open_store(spec, Path(folder, f"store-{turn}")) for turn in turns)
        contenders = {
            "backbone": lambda: [bare(batch) for batch in pixels.split(Backbone.batch_size(device))],
            "extract": lambda: extraction.extract([extraction.PhotoCrop(path) for path in photos], next(stores)),
        }
        took = in_turns(contenders, rounds)
    return {"ratio": took["backbone"] / took["extract"]} | {
        f"{name}_per_second": per_turn / time for name, time in took.items()
    }

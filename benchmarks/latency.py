"""From photos on disk: answers against BLIP, and extraction against the bare backbone."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, cycle, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import accuracy
import torch
from blip_sheet import write_sheet
from peers import Blip
from PIL import Image
from recording import Comparison, Timed
from skimage import data
from timing import in_turns, seconds
from transformers import SiglipVisionModel

import hf_vqa
from hf_vqa.hardware import default_device, fast_dtype
from hf_vqa.inference.prediction import predict
from hf_vqa.inference.sources import question_source
from hf_vqa.pretrained import quietly
from hf_vqa.starters import starter_features
from hf_vqa.vision import extraction
from hf_vqa.vision.backbones import Backbone
from hf_vqa.vision.blip import fusion_encoder
from hf_vqa.vision.sessions import ONNX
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


def compared(work: str, took: dict[str, float], count: int = 1) -> Comparison:
    """The accuracies were measured in the default runtime, so another model or runtime goes without."""
    device, (accuracies, scored_on) = default_device(), accuracy.recorded()
    runtime = fusion_encoder(FeatureSpec(**starter_features()), device).settings.runtime
    ours = Timed(MODEL, took["ours"], accuracies.get(MODEL) if runtime == ONNX else None, runtime)
    peer = Timed(accuracy.BLIP, took["blip"], accuracies.get(accuracy.BLIP), str(fast_dtype(device)))
    return Comparison(work, ours, peer, count, scored_on=scored_on)


def every_question(ask: Callable[[Path, str], object], photos: Iterable[Path]) -> Callable[[], object]:
    """One turn. Questions differ in cost, so each turn has them all."""
    stream = iter(photos)
    return lambda: [ask(next(stream), question) for question in QUESTIONS]


def photo(quick: bool) -> list[Comparison]:
    vqa, blip, rounds, rows = hf_vqa.pipeline(MODEL), Blip(), 1 if quick else 4, []
    with TemporaryDirectory() as folder:
        for name, size in [("640 x 480", (640, 480)), ("12 megapixels", (4000, 3000))]:
            photos = new_photos(Path(folder), len(QUESTIONS) * (rounds + 2), size)
            contenders = {"blip": every_question(blip.answer, photos), "ours": every_question(vqa, photos)}
            in_turns(contenders, 1)  # until the memory for recent photos is all in use
            rows.append(compared(f"A new photo of {name}", in_turns(contenders, max(1, rounds - 1)), len(QUESTIONS)))
    return rows


def follow_up(quick: bool) -> list[Comparison]:
    vqa, blip, took = hf_vqa.pipeline(MODEL), Blip(), Counter[str]()
    with TemporaryDirectory() as folder:
        photos = new_photos(Path(folder), 1 if quick else 4, (640, 480))
        for path in photos:
            asks = {"blip": blip.follow_up, "ours": vqa}
            took.update(in_turns({name: every_question(ask, repeat(path)) for name, ask in asks.items()}, 3))
    return [compared("A further question", took, len(photos) * len(QUESTIONS))]


def sheet(quick: bool) -> list[Comparison]:
    """Both sides read the photos and write a CSV file. No cache has seen the photos."""
    vqa, blip, per_turn, turns = hf_vqa.pipeline(MODEL), Blip(), 8 if quick else 100, 1 if quick else 2
    took = Counter[str]()
    with TemporaryDirectory() as name:
        folder, start = Path(name), 0
        store = extraction.open_store(vqa.model.config.feature_spec, folder / "store").folder
        photos = new_photos(folder, 12 + turns * per_turn, (640, 480))
        for turn, size in enumerate([12, *[per_turn] * turns]):  # the first only warms up
            (own := folder / str(turn)).mkdir()
            batch, start = [path.rename(own / path.name) for path in photos[start : start + size]], start + size
            source = question_source(own, None, None, questions=QUESTIONS)
            contenders = {
                "blip": partial(write_sheet, blip, batch, QUESTIONS, folder / "blip.csv"),
                "ours": partial(predict, vqa.model, vqa.processor, source, folder / f"{turn}.csv", features=store),
            }
            took.update({side: seconds(work) * bool(turn) for side, work in contenders.items()})
    count = turns * per_turn
    return [compared(f"A sheet of {len(QUESTIONS)} questions on {count} photos", took, count * len(QUESTIONS))]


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

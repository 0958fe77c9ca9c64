"""A small world of drawn shapes. Every answer is drawn at random, so a model can only know it by looking."""

import csv
import json
import random
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from hf_vqa.data.destination import check_destination
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.table_dataset import prepare_tables
from hf_vqa.errors import InputError

SIDE = 224
COLORS = {
    "red": (220, 30, 30),
    "green": (30, 160, 50),
    "blue": (30, 70, 220),
    "yellow": (245, 210, 20),
    "purple": (150, 40, 190),
}
SIZES = {"small": 60, "large": 100}
PLACES = {"top left": (0, 0), "top right": (1, 0), "bottom left": (0, 1), "bottom right": (1, 1)}
RELATIONS = {(1, 0): "to the left of", (-1, 0): "to the right of", (0, 1): "above", (0, -1): "below"}
SHAPES = ("circle", "square", "triangle", "cross")
SPLIT_CYCLE = ("train", "validation", "test", *["train"] * 4)
FACTS = {
    "HasProperty": {"circle": "round", "square": "boxy", "triangle": "pointed", "cross": "branching"},
    "UsedFor": {"circle": "rolling", "square": "tiling floors", "triangle": "warning signs", "cross": "adding"},
    "RelatedTo": {"circle": "wheel", "square": "chessboard", "triangle": "pyramid", "cross": "crossroads"},
    "AtLocation": {"wheel": "garage", "chessboard": "games room", "pyramid": "desert", "crossroads": "town"},
}


class _Thing(NamedTuple):
    shape: str
    color: str
    size: str
    place: str
    x: int
    y: int


def draw_world(folder: str | Path, photos: int = 600, seed: int = 0) -> Path:
    """Writes `images/`, `questions.csv`, `sceneGraphs.json` (GQA's format) and `facts.csv`. Returns the folder."""
    if photos < 3:
        raise InputError(f"The drawn world needs at least 3 photos, one for each split, and {photos} were asked for.")
    folder, rng = Path(folder), random.Random(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows, graphs = [], {}
    for index in range(photos):
        name, things = f"drawn_{index:05}", _scene(rng)
        _picture(things).save(folder / "images" / f"{name}.png", compress_level=3)
        graphs[name] = _gqa_graph(name, things)
        split = SPLIT_CYCLE[index % len(SPLIT_CYCLE)]
        rows += [(f"images/{name}.png", *question, split) for question in _questions(things, rng)]
    facts = [(subject, relation, object_) for relation, pairs in FACTS.items() for subject, object_ in pairs.items()]
    _write_csv(folder / "questions.csv", [("image", "question", "answer", "question_type", "split"), *rows])
    _write_csv(folder / "facts.csv", [("subject", "relation", "object"), *facts])
    (folder / "sceneGraphs.json").write_text(json.dumps(graphs), encoding="utf-8")
    return folder


def prepare_drawn(out: str | Path, photos: int, *, overwrite: bool = False) -> PreparedDataset:
    """The drawn world as a dataset that holds its own photos."""
    check_destination(out, overwrite=overwrite)
    with tempfile.TemporaryDirectory() as scratch:
        world = draw_world(scratch, photos)
        return prepare_tables(
            [world / "questions.csv"],
            Path(out),
            scene_graphs=[world / "sceneGraphs.json"],
            facts=[world / "facts.csv"],
            overwrite=overwrite,
            credit="Shapes drawn by hf_vqa, with questions from templates and model-labelled facts.",
            copy_photos=True,
        )


def _scene(rng: random.Random) -> list[_Thing]:
    """One to three things, each in its own quarter and with its own shape and colour."""
    count = rng.randint(1, 3)
    things = []
    for shape, color, place in zip(*(rng.sample(list(kind), count) for kind in (SHAPES, COLORS, PLACES)), strict=True):
        size = rng.choice(list(SIZES))
        x, y = (cell * SIDE // 2 + rng.randint(3, SIDE // 2 - SIZES[size] - 3) for cell in PLACES[place])
        things.append(_Thing(shape, color, size, place, x, y))
    return things


def _picture(things: Sequence[_Thing]) -> Image.Image:
    picture = Image.new("RGB", (SIDE, SIDE), (235, 235, 235))
    pen = ImageDraw.Draw(picture)
    for thing in things:
        color, third = COLORS[thing.color], SIZES[thing.size] // 3
        left, top, right, bottom = thing.x, thing.y, thing.x + SIZES[thing.size] - 1, thing.y + SIZES[thing.size] - 1
        if thing.shape == "circle":
            pen.ellipse((left, top, right, bottom), color)
        elif thing.shape == "square":
            pen.rectangle((left, top, right, bottom), color)
        elif thing.shape == "triangle":
            pen.polygon([(left, bottom), (right, bottom), ((left + right) // 2, top)], color)
        else:
            pen.rectangle((left + third, top, right - third, bottom), color)
            pen.rectangle((left, top + third, right, bottom - third), color)
    return picture


def _questions(things: Sequence[_Thing], rng: random.Random) -> Iterator[tuple[str, str, str]]:
    """Yields (question, answer, question type)."""
    first, second, third = (rng.choice(things) for _ in range(3))
    yield f"What color is the shape at the {first.place}?", first.color, "color of a place"
    yield f"What color is the {second.shape}?", second.color, "color of a shape"
    yield f"What shape is the {third.color} thing?", third.shape, "shape"
    yield f"What size is the {first.color} shape?", first.size, "size"
    yield "How many shapes are there?", str(len(things)), "count"
    for kind, template, present, possible in [
        ("color exists", "Is there a {} shape?", [thing.color for thing in things], COLORS),
        ("shape exists", "Is there a {}?", [thing.shape for thing in things], SHAPES),
    ]:
        answer = rng.choice(["yes", "no"])
        named = rng.choice([word for word in possible if (word in present) == (answer == "yes")])
        yield template.format(named), answer, kind


def _gqa_graph(name: str, things: Sequence[_Thing]) -> dict[str, Any]:
    objects = {}
    for thing in things:
        column, row = PLACES[thing.place]
        steps = {other.shape: (PLACES[other.place][0] - column, PLACES[other.place][1] - row) for other in things}
        objects[f"{name}_{thing.shape}"] = {
            "name": thing.shape,
            **dict(zip("xywh", (thing.x, thing.y, SIZES[thing.size], SIZES[thing.size]), strict=True)),
            "attributes": [thing.color, thing.size],
            "relations": [
                {"name": RELATIONS[step], "object": f"{name}_{shape}"}
                for shape, step in steps.items()
                if step in RELATIONS
            ],
        }
    return {"width": SIDE, "height": SIDE, "objects": objects}


def _write_csv(path: Path, rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)

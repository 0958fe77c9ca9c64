"""What the detector learns from: phrases that a photo does or does not show, and their probes, kept on disk."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from hf_vqa.knowledge.scene_graphs import Box, SceneGraph
from hf_vqa.runtime.probing import Probes, probe
from hf_vqa.text.inflection import plural
from hf_vqa.vision.fusion import FusionEncoder, Patches

NAMES_PER_PHOTO = 6  # present ones, and as many absent: each takes 0.1 MB of disk while training runs
PLURAL_SHARE = 0.25


class Example(NamedTuple):
    phrase: str
    present: bool
    boxes: tuple[Box, ...] = ()  # none where only its presence is known
    counted: bool = True  # whether the boxes are all of its instances
    doubt: float = 0.0  # how likely a mistake is to give such a label, beside the truth


class LabelledPhoto(NamedTuple):
    patches: Patches
    examples: Sequence[Example]


def graph_examples(graphs: Sequence[SceneGraph], chance: random.Random) -> Iterator[list[Example]]:
    """Each graph's names, and names from other graphs as absent things.

    Those are drawn as often as they are present, so that a name alone tells little.
    """
    uses = Counter(name for graph in graphs for name in dict.fromkeys(thing.name for thing in graph.objects))
    names, totals = list(uses), list(accumulate(uses.values()))
    for graph in graphs:
        boxes: dict[str, list[Box | None]] = {}
        for thing in graph.objects:
            boxes.setdefault(thing.name, []).append(thing.box)
        examples = []
        for name in chance.sample(list(boxes), min(len(boxes), NAMES_PER_PHOTO)):
            usable = [box for box in boxes[name] if box and box[0] < box[2] and box[1] < box[3]]
            examples.append(Example(name, True, tuple(dict.fromkeys(usable)), len(usable) == len(boxes[name])))
        drawn = chance.choices(names, cum_weights=totals, k=4 * NAMES_PER_PHOTO) if names else []
        # "kidney" is not absent where there is a "left kidney", nor is "red cup" known to be where there is a "cup".
        absent = [name for name in dict.fromkeys(drawn) if not any(_nested(name, other) for other in boxes)]
        examples += [Example(name, False) for name in absent[: max(len(examples), 2)]]
        yield [respelt(example, chance) for example in examples]


def _nested(first: str, second: str) -> bool:
    first, second = f" {plural(first)}", f" {plural(second)}"
    return first.endswith(second) or second.endswith(first)


def respelt(example: Example, chance: random.Random) -> Example:
    """People ask "How many dogs?" however many there are, so the plural must tell nothing."""
    return example._replace(phrase=plural(example.phrase)) if chance.random() < PLURAL_SHARE else example


class ProbedExamples:
    """Examples with their probes, which the frozen encoder makes once and which are kept in files in `folder`.

    Example:
        probed = ProbedExamples(encoder, photos, folder)
        cells = detector.locator(*probed.inputs([0, 1, 2], device))
    """

    def __init__(self, encoder: FusionEncoder, photos: Sequence[LabelledPhoto], folder: Path) -> None:
        photos = [photo for photo in photos if photo.examples]
        self.patches = [photo.patches for photo in photos]
        self.examples = [example for photo in photos for example in photo.examples]
        self.photo_of = [at for at, photo in enumerate(photos) for _ in photo.examples]
        folder.mkdir(parents=True, exist_ok=True)
        self.files = [folder / name for name in Probes._fields]
        self.shapes: list[tuple[int, ...]] = []
        with self.files[0].open("wb") as attention, self.files[1].open("wb") as readings:
            for patches, examples in tqdm(photos, desc="Probing photos", unit="photo", disable=None):
                probes = probe(encoder, patches, [example.phrase for example in examples])
                self.shapes = [part.shape[1:] for part in probes]
                for file, part in zip((attention, readings), probes, strict=True):
                    file.write(part.astype(np.float16).tobytes())

    def readings(self, rows: Sequence[int], device: torch.device) -> Tensor:
        return self._read(1, rows).to(device)

    def inputs(self, rows: Sequence[int], device: torch.device, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """The detector's arguments for these examples."""
        photos, photo_index = torch.tensor([self.photo_of[row] for row in rows]).unique(return_inverse=True)
        patches = torch.stack([self.patches[at].features for at in photos.tolist()])
        patches, *probes = (part.to(device, dtype) for part in (patches, self._read(0, rows), self._read(1, rows)))
        return [patches, photo_index.to(device), *probes]

    def _read(self, part: int, rows: Sequence[int]) -> Tensor:
        values = np.empty((len(rows), *self.shapes[part]), np.float16)
        with self.files[part].open("rb", buffering=0) as file:
            for row, value in zip(rows, values, strict=True):
                file.seek(row * value.nbytes)
                file.readinto(value.data)
        return torch.from_numpy(values)

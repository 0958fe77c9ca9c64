"""Teaching the detector from scene graphs: its boxes, then its sense of presence, then their calibration."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn
from tqdm import tqdm

from hf_vqa.errors import InputError
from hf_vqa.files.cache import cache_folder
from hf_vqa.hardware import fast_precision
from hf_vqa.knowledge.scene_graphs import SceneGraph
from hf_vqa.models.dag.detection import GRID, Cells, Detector, Instances, count_likelihoods
from hf_vqa.training.detector_examples import LabelledPhoto, ProbedExamples, graph_examples
from hf_vqa.training.detector_losses import cell_loss, count_loss, presence_loss, ranking_loss, true_boxes
from hf_vqa.vision.fusion import FusionEncoder, Patches

EPOCHS, FEWEST_STEPS, MOST_STEPS = 12, 100, 6000
BOXED_BATCH, PRESENCE_BATCH = 24, 128
LOCATOR_RATE, READER_RATE = 3e-3, 5e-4
HELD_BACK_EVERY, MOST_HELD_BACK = 8, 400  # photos, for calibration


def train_detector(
    start: Detector,
    encoder: FusionEncoder,
    graphs: Sequence[SceneGraph],
    photos: Sequence[Patches],
    *,
    steps: int | None = None,
    seed: int = 0,
) -> Detector:
    """Returns a copy of `start`, new or already trained, that has learnt the graphs' things. Each graph has its photo.

    A name that other graphs have and this one lacks is taken to be absent. By default, `steps` suits the data's size.

    Example:
        detector = train_detector(starter, fusion_encoder(spec, device), graphs, patches)
    """
    if not any(graph.objects for graph in graphs):
        raise InputError("the scene graphs name no objects, so there is nothing for the detector to learn")
    chance = random.Random(seed)
    labelled = [LabelledPhoto(*pair) for pair in zip(photos, graph_examples(graphs, chance), strict=True)]
    chance.shuffle(labelled)
    held = min(len(labelled) // HELD_BACK_EVERY, MOST_HELD_BACK)
    with TemporaryDirectory(prefix=".probes-", dir=cache_folder()) as folder:
        taught = ProbedExamples(encoder, labelled[held:], Path(folder, "taught"))
        held_back = ProbedExamples(encoder, labelled[:held], Path(folder, "held-back"))
        return fit_detector(deepcopy(start).to(encoder.device), taught, held_back, steps=steps, seed=seed)


def fit_detector(
    detector: Detector, taught: ProbedExamples, held_back: ProbedExamples, *, steps: int | None = None, seed: int = 0
) -> Detector:
    """Trains `detector` in place, in float32. A head with no examples to learn from is left as it is."""
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(seed)
        detector.float().requires_grad_().train()
        _fit_boxes(detector, taught, steps, random.Random(seed))
        _fit_presence(detector, taught, steps, random.Random(seed))
        _calibrate(detector.eval(), held_back)
    return detector


def _fit_boxes(detector: Detector, probed: ProbedExamples, steps: int | None, chance: random.Random) -> None:
    device = detector.locator.head.weight.device
    dtype = torch.bfloat16 if fast_precision(device) == "bf16" else torch.float32
    boxed = [row for row, example in enumerate(probed.examples) if example.boxes]

    def loss(rows: list[int]) -> Tensor:
        examples = [probed.examples[row] for row in rows]
        truth = true_boxes(examples, device)
        inputs = probed.inputs(rows, device, dtype)
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            embedded = detector.locator.embed(*inputs)
            if chance.random() < 0.5:
                embedded, truth = _mirrored(embedded, truth)
            cells = detector.locator.propose(embedded)
        instances = detector.ranker(Cells(*(part.detach() for part in cells)))
        counted = truth.new_tensor([example.counted for example in examples])
        listing = counted * ranking_loss(instances, truth) + count_loss(count_likelihoods(instances), examples)
        return cell_loss(cells, truth) + 0.1 * listing.mean()

    # A photo's examples stay together, so that its patches are projected once.
    groups = [list(rows) for _, rows in groupby(boxed, probed.photo_of.__getitem__)]
    heads = nn.ModuleList([detector.locator, detector.ranker])
    _descend(heads, loss, groups, BOXED_BATCH, LOCATOR_RATE, steps, chance, "Learning boxes")


def _mirrored(cells: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell takes its features along, and with them where it really is, so "left lung" keeps its meaning."""
    x1, y1, x2, y2 = truth.unbind(-1)
    return cells.unflatten(1, (GRID, GRID)).flip(2).flatten(1, 2), torch.stack([1 - x2, y1, 1 - x1, y2], -1)


def _fit_presence(detector: Detector, probed: ProbedExamples, steps: int | None, chance: random.Random) -> None:
    device = detector.locator.head.weight.device
    if len({example.present for example in probed.examples}) < 2:
        return

    def loss(rows: list[int]) -> Tensor:
        logits = detector.reader(probed.readings(rows, device).float())
        return presence_loss(logits, [probed.examples[row] for row in rows]).mean()

    groups = [[row] for row in range(len(probed.examples))]
    _descend(detector.reader, loss, groups, PRESENCE_BATCH, READER_RATE, steps, chance, "Learning presence")


def _descend(
    module: nn.Module,
    loss: Callable[[list[int]], Tensor],
    groups: list[list[int]],
    batch_size: int,
    rate: float,
    steps: int | None,
    chance: random.Random,
    title: str,
) -> None:
    size = sum(map(len, groups))
    if not size:
        return
    steps = steps or min(max(math.ceil(EPOCHS * size / batch_size), FEWEST_STEPS), MOST_STEPS)
    optimizer = torch.optim.AdamW(module.parameters(), rate, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    rows = _endless(groups, chance)
    for step in tqdm(range(steps), desc=title, unit="step", disable=None):
        optimizer.param_groups[0]["lr"] = rate * min((step + 1) / (0.05 * steps + 1), 1 - step / steps)
        loss(list(islice(rows, min(batch_size, size)))).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


def _endless(groups: list[list[int]], chance: random.Random) -> Iterator[int]:
    while True:
        for group in chance.sample(groups, len(groups)):
            yield from group


def _calibrate(detector: Detector, probed: ProbedExamples) -> None:
    """The most probable weights, with a prior around the present ones, so that a few photos move them little."""
    examples, calibration = probed.examples, detector.calibration
    if len({example.present for example in examples}) < 2:
        return
    device, rows = calibration.presence.device, range(len(examples))
    with torch.no_grad():
        batches = (probed.inputs(rows[at : at + BOXED_BATCH], device) for at in rows[::BOXED_BATCH])
        reads, best_cells, found = zip(*(detector.uncalibrated(*batch) for batch in batches), strict=True)
    inputs = torch.cat(reads), torch.cat(best_cells), Instances(*map(torch.cat, zip(*found, strict=True)))
    present = torch.tensor([example.present for example in examples], device=device)
    at_even_odds = len(examples) / 2 / torch.where(present, present.sum(), (~present).sum())
    prior = nn.utils.parameters_to_vector(calibration.parameters()).detach().clone()
    optimizer = torch.optim.LBFGS(calibration.parameters(), max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        presence, counts = calibration(*inputs)
        total = (at_even_odds * presence_loss(presence, examples) + count_loss(counts, examples)).sum()
        total = total + (nn.utils.parameters_to_vector(calibration.parameters()) - prior).square().sum()
        total.backward()
        return total.detach()

    optimizer.step(loss)
    optimizer.zero_grad()

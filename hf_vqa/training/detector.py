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
from hf_vqa.models.dag.detection import Cells, Detector, Instances, count_likelihoods
from hf_vqa.training.detector_examples import LabelledPhoto, ProbedExamples, graph_examples
from hf_vqa.training.detector_losses import cell_loss, count_loss, presence_loss, ranking_loss, true_boxes
from hf_vqa.training.muon import Muon
from hf_vqa.vision.fusion import FusionEncoder, Patches

EPOCHS, FEWEST_STEPS, MOST_STEPS = 12, 100, 6000
BOXED_BATCH, PRESENCE_BATCH = 24, 128
LOCATOR_RATE, READER_RATE, WEIGHT_DECAY = 3e-3, 5e-4, 0.1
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
        return fit_detector(deepcopy(start), taught, held_back, steps=steps, seed=seed)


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
    dtype = _quick_dtype(device)
    boxed = [row for row, example in enumerate(probed.examples) if example.boxes]

    def loss(rows: list[int]) -> Tensor:
        examples = [probed.examples[row] for row in rows]
        mirror = chance.random() < 0.5
        truth = true_boxes(examples, mirror).to(device)
        inputs = probed.inputs(rows, device, dtype)
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            cells = detector.locator(*inputs, mirror)
        instances = detector.ranker(Cells(*(part.detach() for part in cells)))
        counted = truth.new_tensor([example.counted for example in examples])
        listing = counted * ranking_loss(instances, truth) + count_loss(count_likelihoods(instances), examples)
        return cell_loss(cells, truth) + 0.1 * listing.mean()

    # A photo's examples stay together, so that its patches are projected once.
    groups = [list(rows) for _, rows in groupby(boxed, probed.photo_of.__getitem__)]
    heads = nn.ModuleList([detector.locator, detector.ranker])
    matrices = [weight for weight in detector.locator.parameters() if weight.ndim > 1 and min(weight.shape[:2]) > 16]
    _descend(heads, loss, groups, BOXED_BATCH, LOCATOR_RATE, steps, chance, matrices)


def _fit_presence(detector: Detector, probed: ProbedExamples, steps: int | None, chance: random.Random) -> None:
    device = detector.locator.head.weight.device
    if len({example.present for example in probed.examples}) < 2:
        return

    def loss(rows: list[int]) -> Tensor:
        logits = detector.reader(probed.readings(rows, device).float())
        return presence_loss(logits, [probed.examples[row] for row in rows]).mean()

    groups = [[row] for row in range(len(probed.examples))]
    _descend(detector.reader, loss, groups, PRESENCE_BATCH, READER_RATE, steps, chance)


def _descend(
    module: nn.Module,
    loss: Callable[[list[int]], Tensor],
    groups: list[list[int]],
    batch_size: int,
    rate: float,
    steps: int | None,
    chance: random.Random,
    matrices: Sequence[Tensor] = (),
) -> None:
    size = sum(map(len, groups))
    if not size:
        return
    steps = steps or min(max(math.ceil(EPOCHS * size / batch_size), FEWEST_STEPS), MOST_STEPS)
    rest = [weight for weight in module.parameters() if not any(weight is matrix for matrix in matrices)]
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(rest, rate, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True),
        Muon(matrices, rate, WEIGHT_DECAY, _quick_dtype(rest[0].device)),
    ]
    rows = _endless(groups, chance)
    for step in tqdm(range(steps), desc="Teaching the detector", unit="step", disable=None):
        loss(list(islice(rows, min(batch_size, size)))).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min((step + 1) / (0.05 * steps + 1), 1 - step / steps)
            optimizer.step()
        module.zero_grad()


def _quick_dtype(device: torch.device) -> torch.dtype:
    """Never float16, whose gradients would need scaling."""
    return torch.bfloat16 if fast_precision(device) == "bf16" else torch.float32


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

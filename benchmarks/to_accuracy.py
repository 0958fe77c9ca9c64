"""Time to reach Bottom-Up's best validation accuracy on the COCO questions. Neither side's validation is timed."""

import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from inputs import real_data
from peers import BATCH_SIZE, BottomUpRun
from timing import seconds
from torch.nn import functional

from hf_vqa.cli.main import main
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.hardware import default_device, fast_dtype
from hf_vqa.training.accelerators import make_accelerator
from hf_vqa.training.data import TrainingData
from hf_vqa.training.fitting import Run
from hf_vqa.training.plan import TrainingPlan
from hf_vqa.vision.text_anchors import text_anchors

EPOCHS, PATIENCE = 30, 6
CHECKS_PER_EPOCH = 4  # of DAG's accuracy


def bottom_up(data: TrainingData, epochs: int) -> tuple[float, float]:
    """Its best accuracy, and the training time up to that epoch."""
    train, validation = list(data.rows()), list(data.validation_rows())
    rows, photos = [*train, *validation], data.photos
    features = torch.stack([photos.store[key][0] for key in photos.keys]).float()
    features = 16 * functional.normalize(features - features.mean((0, 1)), dim=-1)  # it gains from centring too
    answers = list(Counter(row["answer"] for row in train))
    peer = BottomUpRun(rows, [photos.number(row) for row in rows], features, answers)
    with torch.no_grad():  # pretrained word vectors, as GloVe gives the original
        vectors = text_anchors(data.spec)(peer.words[1:])
        leading = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
        start = leading.U[:, :300] * leading.S[:300]
        peer.model.embedding.weight[1:] = 0.4 * start / start.std()
    device, dtype = default_device(), fast_dtype(default_device())
    elapsed, best, best_epoch = 0.0, (0.0, 0.0), 0
    for epoch in range(epochs):
        elapsed += seconds(
            lambda: [peer.step(dtype, batch) for batch in torch.randperm(len(train), device=device).split(BATCH_SIZE)]
        )
        given = peer.answer(len(train), len(rows), dtype).tolist()
        accuracy = (
            100 * sum(answers[at] == row["answer"] for at, row in zip(given, validation, strict=True)) / len(given)
        )
        if accuracy > best[0]:
            best, best_epoch = (accuracy, elapsed), epoch
        if epoch - best_epoch >= PATIENCE:
            break
    return best


def run(quick: bool) -> dict[str, float]:
    torch.manual_seed(0)
    with TemporaryDirectory() as name:
        folder = Path(name)
        main(["prepare", "table", str(real_data("coco") / "questions.csv"), "--out", str(folder / "data")])
        plan = TrainingPlan([PreparedDataset.open(folder / "data")], {"start_from": "nothing"})
        data = TrainingData(plan)
        target, peer_seconds = bottom_up(data, 1 if quick else EPOCHS)
        start = time.perf_counter()
        dag = Run(plan, data, make_accelerator(plan.recipe, folder), folder)
        set_up, elapsed, loop = time.perf_counter() - start, 0.0, dag.loop
        for steps in torch.arange(len(loop.epochs) * loop.steps_per_epoch).chunk(len(loop.epochs) * CHECKS_PER_EPOCH):
            dag.model.train()
            orders = {epoch: loop.order(epoch) for epoch in set((steps // loop.steps_per_epoch).tolist())}
            elapsed += seconds(
                lambda steps=steps, orders=orders: [
                    loop.step(orders[step // loop.steps_per_epoch], step) for step in steps.tolist()
                ]
            )
            dag.model.eval()
            if (accuracy := dag.validation_accuracy() or 0) >= target:
                break
    return {
        "ratio": peer_seconds / elapsed if accuracy >= target else 0,
        "bottom_up_best_accuracy": target,
        "bottom_up_seconds": peer_seconds,
        "dag_accuracy": accuracy,
        "dag_seconds": elapsed,
        "dag_set_up_seconds": set_up,
    }

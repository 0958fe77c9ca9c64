"""Questions a second in training and in `predict`, against Bottom-Up.

`train` and `infer` need models that have learnt DAQUAR. The first run trains them, into the folder in HF_VQA_MODELS.
"""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any
from unittest.mock import patch

import numpy as np
from inputs import ROOT, real_data
from plain_bottom_up import PUBLISHED_BATCH, BottomUpScript
from recording import Comparison, Timed
from safetensors.torch import load_file, save_file
from timing import in_turns

from hf_vqa.cli.main import main
from hf_vqa.data.manifest import split_file
from hf_vqa.data.opening import open_dataset
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.hardware import COMPILE_VARIABLE, default_device, fast_precision
from hf_vqa.inference.features import StoredPhotos, located_rows, store_for
from hf_vqa.inference.prediction import predict
from hf_vqa.inference.sources import question_source
from hf_vqa.models.loading import load_model
from hf_vqa.scoring.summary import row_score
from hf_vqa.training import run as training
from hf_vqa.training.accelerators import make_accelerator
from hf_vqa.training.checkpoints import Progress, copy_of_weights
from hf_vqa.training.data import TrainingData
from hf_vqa.training.fitting import Run
from hf_vqa.training.plan import TrainingPlan
from hf_vqa.training.recipe import read_options

MODELS = Path(os.environ.get("HF_VQA_MODELS", ROOT / "runs" / "benchmarks"))
IS_GPU = default_device().type == "cuda"
HALF = fast_precision(default_device()).replace("no", "fp32")
QUESTIONS_A_TURN = PUBLISHED_BATCH * (32 if IS_GPU else 2)
DAG, PUBLISHED, GROUPED, OURS = (
    "the light DAG",
    "Bottom-Up, as published",
    "Bottom-Up, with our batching",
    "Bottom-Up in hf_vqa, at half the width",
)
COMPILED = f"{DAG}, compiled"
RECIPES = {DAG: ("light-dag", read_options("light")), OURS: ("bottom-up", {"model": "bottom-up"})}
TEST_SPLIT = "DAQUAR's 5,673 test questions"


def new_run(dataset: PreparedDataset, options: dict[str, Any], folder: Path) -> Run:
    plan = TrainingPlan([dataset], options | {"start_from": "nothing", "epochs": 1000, "schedule": "constant"})
    return Run(plan, TrainingData(plan), make_accelerator(plan.recipe, folder), Path(mkdtemp(dir=folder)))


def steps_of(run: Run) -> Iterator[object]:
    """The real loop, with its reading of rows and features."""
    run.loop.settle_precision(Progress())
    run.model.train()
    for epoch in count():
        order, steps = run.loop.order(epoch), run.loop.steps_per_epoch
        yield from (run.loop.step(order, epoch * steps + step) for step in range(steps - 1))


def a_turn_of(steps: Iterator[object], batch_size: int) -> Callable[[], object]:
    return lambda: list(islice(steps, QUESTIONS_A_TURN // batch_size))


def peer_for(dataset: PreparedDataset, spec: Any, folder: Path) -> BottomUpScript:
    rows = [row for split in dataset.splits for row in located_rows(dataset, split)]
    photos = StoredPhotos(store_for(spec, None), rows, all_need_photos=True)
    return BottomUpScript(list(located_rows(dataset, "train")), rows, photos, folder)


class Contest:
    """Every contender, trained on DAQUAR with the same features, and ready to answer its test split."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.dataset = folder, open_dataset(real_data("daquar") / "questions.csv", None, None, "train")
        self.predictors: dict[str, Callable[[], object]] = {}
        for name, (model_folder, options) in RECIPES.items():
            if not (MODELS / model_folder).exists():
                training.train(self.dataset, MODELS / model_folder, options)
            model, processor = load_model(MODELS / model_folder)
            self.predictors[name] = partial(self._predict, model.to(default_device()), processor, folder / name)
        recipe = json.loads((MODELS / "light-dag" / "training.json").read_text())["recipe"]
        self.batching = recipe["batch_size"], recipe["questions_per_photo"]
        self.peer, weights = peer_for(self.dataset, model.config.feature_spec, folder), MODELS / "plain.safetensors"
        if not weights.exists():
            self.peer.fit(list(self.dataset.rows("validation")), *self.batching)
            save_file(copy_of_weights(self.peer.model), weights)
        self.peer.model.load_state_dict(load_file(weights))
        answer = partial(self.peer.predict, self.peer.for_answering(), self.dataset.folder / split_file("test"))
        self.predictors |= {name: partial(answer, folder / name, name == GROUPED) for name in (PUBLISHED, GROUPED)}

    def _predict(self, model: Any, processor: Any, out: Path) -> None:
        predict(model, processor, question_source(self.dataset.folder, "test"), out)

    def accuracy(self, name: str) -> float:
        """Of the file that this contender wrote."""
        answers = map(json.loads, (self.folder / name).read_text().splitlines())
        pairs = zip(self.dataset.rows("test"), answers, strict=True)
        return 100 * float(np.mean([row_score(row, given["answer"]) for row, given in pairs]))


def train(quick: bool) -> list[Comparison]:
    """Both rows of the plain Bottom-Up show the accuracy of one training, which used our batching."""
    with TemporaryDirectory() as name:
        contest, accuracy = Contest(Path(name)), {}
        for model in (DAG, OURS, GROUPED):
            contest.predictors[model]()
            accuracy[model] = contest.accuracy(model)
        size = contest.batching[0]
        variants = {f"{DAG}, fixed to {it}": {"precision": it} for it in ("fp32", HALF)}
        recipes = {model: options for model, (_, options) in RECIPES.items()} | variants
        runs = {model: new_run(contest.dataset, options, contest.folder) for model, options in recipes.items()}
        if IS_GPU:
            variants[COMPILED] = {}
            with patch.dict(os.environ, {COMPILE_VARIABLE: "true"}):
                runs[COMPILED] = new_run(contest.dataset, recipes[DAG], contest.folder)
        turns = {model: a_turn_of(steps_of(run), size) for model, run in runs.items()}
        turns[GROUPED] = a_turn_of(contest.peer.steps(*contest.batching), size)
        for turn in [*turns.values()] * (0 if quick else 4):  # a real run soon has a kernel for most shapes
            turn()
        turns[PUBLISHED] = a_turn_of(contest.peer.steps(PUBLISHED_BATCH, None), PUBLISHED_BATCH)
        took = in_turns(turns, 1 if quick else 5)
    accuracy[PUBLISHED], precision = (
        accuracy[GROUPED],
        {model: run.accelerator.precision for model, run in runs.items()},
    )
    timed = {model: Timed(model, took[model], accuracy.get(model), precision.get(model, HALF)) for model in took}
    row = partial(Comparison, "Training", count=QUESTIONS_A_TURN)
    return [
        *(row(timed[DAG], timed[peer], scored_on=TEST_SPLIT) for peer in (PUBLISHED, GROUPED, OURS)),
        *(row(timed[variant], timed[GROUPED]) for variant in variants),
    ]


def infer(quick: bool) -> list[Comparison]:
    """Each side reads the questions from Parquet and the features from disk, and writes JSON Lines."""
    with TemporaryDirectory() as name:
        contest = Contest(Path(name))
        took = in_turns(contest.predictors, 1 if quick else 7)
        precision = {model: HALF if IS_GPU or model in (PUBLISHED, GROUPED) else "fp32" for model in took}
        timed = {model: Timed(model, took[model], contest.accuracy(model), precision[model]) for model in took}
    row = partial(Comparison, "predict", count=contest.dataset.num_rows("test"), scored_on=TEST_SPLIT)
    return [row(timed[DAG], timed[peer]) for peer in (PUBLISHED, GROUPED, OURS)]


def kmnet(quick: bool) -> list[Comparison]:
    """Speed alone, on a benchmark generated from the VRD graphs. Bottom-Up gets the same questions and features."""
    with TemporaryDirectory() as name:
        folder, vrd = Path(name), real_data("vrd")
        graphs = ["--scene-graphs", str(vrd / "train_sceneGraphs.json")]
        facts = ["--facts", str(real_data("knowledge") / "conceptnet.tsv")]
        photos = ["--images", str(vrd / "images"), "--per-image", "5"]
        main(["generate", *graphs, *facts, *photos, "--out", str(folder / "data")])
        dataset = PreparedDataset.open(folder / "data")
        options = {"model": "kmnet", "batch_size": PUBLISHED_BATCH} | ({"backbone": "pixels"} if quick else {})
        run = new_run(dataset, options, folder)
        peer, steps = peer_for(dataset, run.plan.spec, folder), steps_of(run)
        list(islice(steps, 2 if quick else 60))  # the parser must work, or inference would stop early
        both = {"kmnet": steps, GROUPED: peer.steps(PUBLISHED_BATCH, run.recipe.questions_per_photo)}
        learning = in_turns({model: a_turn_of(it, PUBLISHED_BATCH) for model, it in both.items()}, 1 if quick else 3)
        source, questions = question_source(dataset.folder, "train"), dataset.folder / split_file("train")
        predictors = {
            "kmnet": partial(predict, run.model.eval(), run.processor, source, folder / "ours.jsonl"),
            GROUPED: partial(peer.predict, peer.for_answering(), questions, folder / "theirs.jsonl", grouped=True),
        }
        answering = in_turns(predictors, 1 if quick else 3)
    return [
        Comparison(work, Timed("KM-net", took["kmnet"]), Timed(GROUPED, took[GROUPED]), questions)
        for work, took, questions in [("Training", learning, QUESTIONS_A_TURN), ("predict", answering, source.count)]
    ]

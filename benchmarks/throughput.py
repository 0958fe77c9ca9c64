"""Questions per second in training and in `predict`, against Bottom-Up."""

import json
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import torch
from inputs import ROOT, real_data, write_vqa_shaped
from peers import BATCH_SIZE, BottomUpRun
from timing import in_turns

from hf_vqa.cli.main import main
from hf_vqa.concepts.building import build_label_space
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.hardware import default_device, fast_precision
from hf_vqa.inference.prediction import predict
from hf_vqa.inference.sources import question_source
from hf_vqa.training.accelerators import make_accelerator
from hf_vqa.training.data import TrainingData
from hf_vqa.training.fitting import Run
from hf_vqa.training.plan import TrainingPlan
from hf_vqa.training.recipe import read_options

IS_GPU = default_device().type == "cuda"
STEPS = 16 if IS_GPU else 2  # in a turn


class Contest:
    """One set of VQA v2-shaped data, ready for both sides."""

    def __init__(self, folder: Path, questions: int) -> None:
        self.folder, self.store = folder, write_vqa_shaped(folder, questions)
        main(["prepare", "vqa-v2", str(folder / "raw"), "--out", str(folder / "data")])
        self.dataset = PreparedDataset.open(folder / "data")
        answers = json.loads((real_data("answers") / "vqa_v2.json").read_text())
        build_label_space(answers).save(folder / "answers.json")
        rows = list(self.dataset.rows("train"))
        features = torch.stack([self.store[str(photo + 1)][0] for photo in range(len(self.store))])
        self.peer = BottomUpRun(rows, [int(row["image_id"]) - 1 for row in rows], features, answers)

    def dag(self, at_paper_size: bool, precision: str) -> Run:
        options = read_options(ROOT / "recipes/dag-vqa-v2.yaml" if at_paper_size else None)
        options["settings"] |= {"label_space": str(self.folder / "answers.json"), "min_answer_count": 20}
        options["optimizer"] = "adamw"  # the default, which is fused; the paper's RMSprop is not
        options |= {"batch_size": BATCH_SIZE, "questions_per_photo": 16}  # the defaults at VQA v2's real size
        return new_run(self.dataset, options | {"precision": precision}, self.folder, self.store.folder)


def new_run(dataset: PreparedDataset, options: dict[str, Any], folder: Path, features: Path | None = None) -> Run:
    plan = TrainingPlan(
        [dataset],
        options | {"start_from": "nothing", "stages": [], "epochs": 1000, "schedule": "constant"},
        features=features,
    )
    return Run(plan, TrainingData(plan), make_accelerator(plan.recipe, folder), Path(mkdtemp(dir=folder)))


def stepper(run: Run, steps: int) -> Callable[[], object]:
    order, counter = run.loop.order(0), count()
    run.model.train()
    return lambda: [run.loop.step(order, next(counter) % (run.loop.steps_per_epoch - 1)) for _ in range(steps)]


def train(quick: bool) -> dict[str, float]:
    results = {}
    with TemporaryDirectory() as folder:
        contest = Contest(Path(folder), 2_000 if quick else 12_000)
        has_bf16 = fast_precision(default_device()) == "bf16"
        for precision, dtype in [("fp32", torch.float32), *[("bf16", torch.bfloat16)] * has_bf16]:
            contenders = {
                "bottom_up": lambda dtype=dtype: [contest.peer.step(dtype) for _ in range(STEPS)],
                "dag": stepper(contest.dag(True, precision), STEPS),
                "default_dag": stepper(contest.dag(False, precision), STEPS),
            }
            for name, took in in_turns(contenders, 1 if quick else 5).items():
                results[f"{name}_{precision}_per_second"] = STEPS * BATCH_SIZE / took
            results[f"ratio_{precision}"] = (
                results[f"dag_{precision}_per_second"] / results[f"bottom_up_{precision}_per_second"]
            )
    if has_bf16:
        results["ratio_bf16_over_fp32"] = results["dag_bf16_per_second"] / results["bottom_up_fp32_per_second"]
    results["ratio_default_dag_fp32"] = results["default_dag_fp32_per_second"] / results["bottom_up_fp32_per_second"]
    return {"ratio": results[f"ratio_{precision}"]} | results


def infer(quick: bool) -> dict[str, float]:
    """The whole of `predict`, from Parquet to JSON Lines, against the peer's bare forward passes."""
    questions = 2_000 if quick else 50_000 if IS_GPU else 12_000
    peer_questions = questions if IS_GPU else 3 * BATCH_SIZE
    with TemporaryDirectory() as folder:
        contest = Contest(Path(folder), questions)
        rows = question_source(str(contest.dataset.folder), "train", None)
        contenders: dict[str, Callable[[], object]] = {"bottom_up": partial(contest.peer.answer, 0, peer_questions)}
        for name, at_paper_size in [("default_dag", False), ("paper_dag", True)]:
            run = contest.dag(at_paper_size, "fp32")
            stepper(run, 2 if quick else 60)()  # the cost depends on the groups chosen, so it must know them roughly
            out = Path(folder, f"{name}.jsonl")
            contenders[name] = partial(
                predict, run.model.eval(), run.processor, rows, out, features=contest.store.folder
            )
        took = in_turns(contenders, 1 if quick else 3)
    speeds = {name: (peer_questions if name == "bottom_up" else questions) / time for name, time in took.items()}
    ratios = {
        "ratio": speeds["default_dag"] / speeds["bottom_up"],
        "ratio_paper_size": speeds["paper_dag"] / speeds["bottom_up"],
    }
    return ratios | {f"{name}_per_second": speed for name, speed in speeds.items()}


def kmnet(quick: bool) -> dict[str, float]:
    """On a benchmark generated from the VRD graphs. Bottom-Up gets the same questions and features."""
    with TemporaryDirectory() as name:
        folder, vrd = Path(name), real_data("vrd")
        graphs = ["--scene-graphs", str(vrd / "train_sceneGraphs.json")]
        facts = ["--facts", str(real_data("knowledge") / "conceptnet.tsv")]
        main(["generate", *graphs, *facts, "--images", str(vrd / "images"), "--out", str(folder / "data")])
        dataset = PreparedDataset.open(folder / "data")
        split = dataset.splits[0]
        run = new_run(dataset, {"model": "kmnet", "batch_size": BATCH_SIZE, "precision": "fp32"}, folder)
        photos, rows = run.data.photos, list(run.data.rows())
        features = torch.stack([photos.store[key][0] for key in photos.keys])
        peer = BottomUpRun(
            rows, [photos.number(row) for row in rows], features, sorted({row["answer"] for row in rows})
        )
        stepper(run, 2 if quick else 60)()  # the parser must work, or inference would stop early
        training = in_turns(
            {"bottom_up": lambda: [peer.step() for _ in range(STEPS)], "kmnet": stepper(run, STEPS)}, 3
        )
        questions = question_source(str(dataset.folder), split, None)
        answer = partial(predict, run.model.eval(), run.processor, questions, folder / "answers.jsonl")
        inference = in_turns({"bottom_up": partial(peer.answer, 0, len(rows)), "kmnet": answer}, 1 if quick else 3)
    ratios = {
        "ratio_training": training["bottom_up"] / training["kmnet"],
        "ratio_inference": inference["bottom_up"] / inference["kmnet"],
    }
    return {
        "ratio": min(ratios.values()),
        **ratios,
        "kmnet_training_per_second": STEPS * BATCH_SIZE / training["kmnet"],
        "kmnet_inference_per_second": len(rows) / inference["kmnet"],
    }

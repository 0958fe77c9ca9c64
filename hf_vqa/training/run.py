"""A whole training run: from prepared datasets to a saved, calibrated model with its card."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hf_vqa.data.destination import refuse_to_delete
from hf_vqa.data.opening import open_datasets
from hf_vqa.errors import InputError
from hf_vqa.files.columns import Columns
from hf_vqa.inference.learnt_photos import record_photos
from hf_vqa.pretrained import quietly
from hf_vqa.training.accelerators import describe_hardware, make_accelerator
from hf_vqa.training.card import describe_plan, model_card
from hf_vqa.training.checkpoints import checkpoint_record
from hf_vqa.training.data import TrainingData
from hf_vqa.training.fitting import Run
from hf_vqa.training.plan import TrainingPlan, digest
from hf_vqa.training.recipe import NOTHING, nest_settings
from hf_vqa.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


def train(
    data: Any,
    out: str | Path,
    options: Mapping[str, Any] | None = None,
    *,
    start: str | Path | None = None,
    features: str | Path | None = None,
    images: str | Path | None = None,
    columns: Columns | None = None,
    facts: str | Path | Sequence[str | Path] = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Trains on the datasets' train splits, and returns the record that is saved as `out/training.json`.

    `data` is a table, a prepared dataset, a Hub id or a `datasets.Dataset`, or a list of them.
    `facts` are files for a KM-net.
    `options` are what a recipe file holds. Run again after an interruption, it goes on where it stopped.
    """
    if not data:
        raise InputError("training needs at least one dataset")
    datasets = open_datasets(list(data) if isinstance(data, list | tuple) else [data], images, columns)
    folder, options = RunFolder(out, overwrite), nest_settings(options or {})
    if not overwrite and folder.checkpoint.exists() and checkpoint_record(folder.checkpoint)["format_version"] == 1:
        options = {"start_from": NOTHING} | options  # as every run of that format did, unless it was told otherwise
    plan = TrainingPlan(datasets, options, start, features, [facts] if isinstance(facts, str | Path) else facts)
    refuse_to_delete(folder.out, [plan.spec.backbone] if Path(plan.spec.backbone).is_absolute() else [])
    folder.earlier_record(plan.fingerprint)
    accelerator = make_accelerator(plan.recipe, folder.logs)
    questions = TrainingData(plan)
    fingerprint = plan.fingerprint + digest(questions.photos.keys)
    if record := folder.earlier_record(fingerprint):
        logger.info("%s is already trained with this data and recipe", out)
        folder.tidy(fingerprint)
        return record
    accelerator.wait_for_everyone()
    with folder.claimed(fingerprint) if accelerator.is_main_process else nullcontext():
        accelerator.wait_for_everyone()
        with folder.scratch() as scratch:
            run = Run(plan, questions, accelerator, scratch)
            history = run.fit(folder.checkpoint, fingerprint)
            figures = run.measure()
            if refits := plan.refits and figures["validation"] is not None:
                run.refit(history, folder.second_checkpoint, fingerprint)
        record_photos(run.model.config, questions.photos, questions.labelled_rows(with_validation=refits))
        record = describe_plan(plan, run.recipe) | {
            "fingerprint": fingerprint,
            "hardware": describe_hardware(accelerator),
            "history": history,
            "refitted": refits,
            **figures,
        }
        if accelerator.is_main_process:
            with folder.finishing(record) as saved, quietly():
                run.model.save_pretrained(saved)
                run.processor.save_pretrained(saved)
                (saved / "README.md").write_text(model_card(folder.out.name, record), encoding="utf-8")
    for tracker in accelerator.trackers:  # `end_training` would also part the processes
        tracker.finish()
    accelerator.wait_for_everyone()
    return record

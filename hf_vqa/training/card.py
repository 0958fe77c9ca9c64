"""The record of a run and its model card: what a model learnt from, how, and how well."""

import re
from pathlib import Path
from typing import Any

import msgspec
import yaml
from huggingface_hub import EvalResult, ModelCardData

from hf_vqa import __version__
from hf_vqa.models.processing import TASK
from hf_vqa.training.plan import TrainingPlan
from hf_vqa.training.recipe import NOTHING, Recipe

_WIDE_INTERVAL = 20  # points


def describe_plan(plan: TrainingPlan, sized: Recipe) -> dict[str, Any]:
    """The part of the record that is known before training. Its recipe can be given to `--recipe`."""
    unused = ("epochs", "learning_rate") if plan.recipe.stages else ("stages",)
    recipe = {name: value for name, value in msgspec.to_builtins(sized).items() if name not in unused}
    settings = {name: _without_folders(value) for name, value in sized.settings.items()}
    start = {"start_from": _without_folders(str(plan.start or NOTHING))}
    return {
        "version": __version__,
        "data": [
            {
                "name": one.name,
                "questions": one.num_rows("train"),
                "credit": one.credit,
                "fingerprint": one.fingerprint,
            }
            for one in plan.datasets
        ],
        "started_from": plan.start and _without_folders(str(plan.start)),
        "features": _without_folders(plan.spec.backbone),
        "recipe": recipe | {"backbone": _without_folders(sized.backbone), "settings": settings} | start,
    }


def _without_folders(value: Any) -> Any:
    """A card may be published, so a local path is cut to its last name."""
    return Path(value).name if isinstance(value, str) and value and Path(value).exists() else value


def model_card(name: str, record: dict[str, Any]) -> str:
    validation = record["validation"]
    names = " + ".join(source["name"] for source in record["data"])
    dataset_id = re.sub(r"[^\w.-]+", "-", names, flags=re.ASCII)  # the Hub refuses a card with other characters here
    results = validation and [
        EvalResult(TASK, dataset_id, names, "accuracy", round(validation["accuracy"], 2), dataset_split="validation")
    ]
    metadata = ModelCardData(
        model_name=name,
        library_name="transformers",
        pipeline_tag=TASK,
        tags=["hf_vqa", record["recipe"]["model"]],
        eval_results=results,
    )
    data = "\n".join(
        f"- **{source['name']}**: {source['questions']:,} training questions. {source['credit']}".strip()
        for source in record["data"]
    )
    start = f"\nTraining started from the model `{record['started_from']}`.\n" if record["started_from"] else ""
    scores = "There was no validation split, so the last weights were kept and scores are not calibrated."
    if validation:
        low, high = validation["interval"]
        scores = (
            f"Validation accuracy is **{validation['accuracy']:.2f}%** on {validation['count']:,} questions "
            f"(95% interval {low:.1f} to {high:.1f}). The same questions chose the epoch and calibrated the scores, "
            "so expect a little less on new data."
        )
    if before := record.get("before"):
        scores += f" The model that it started from scores {before['accuracy']:.2f}% on them."
    if record.get("refitted"):
        scores += " It was then trained again with those questions too, so they can no longer measure it."
    return f"""---
{metadata.to_yaml()}
---

# {name}

A `{record["recipe"]["model"]}` visual question answering model, made with the `hf_vqa` package.
Its features come from `{record["features"]}`.

```python
import hf_vqa

vqa = hf_vqa.pipeline("{name}")  # this folder, or its Hub id
vqa(image="photo.jpg", question="What is on the table?")
```

## Data

{data}
{start}
It knows the kinds of photo, question and answer in this data, and repeats the data's biases. Its weights can
reveal its training questions' words and answers, so share it only where you may share those.

## Scores

{scores}

## Recipe

Trained on {record["hardware"]}.

```yaml
{yaml.safe_dump(record["recipe"], sort_keys=False)}```
"""


def validation_lines(record: dict[str, Any]) -> list[str]:
    """What a run achieved, for the person who waited for it."""
    if not (after := record["validation"]):
        return ["There were no validation questions, so its accuracy is not known."]
    before = record.get("before")
    figures = [("Before: ", before), ("After:  ", after)] if before else [("", after)]
    lines = [f"Validation accuracy on {after['count']:,} question{'s' * (after['count'] != 1)}:"]
    for label, figure in figures:
        low, high = figure["interval"]
        lines.append(f"  {label}{figure['accuracy']:.1f}% (95% interval {low:.1f} to {high:.1f})")
    if before:
        low, high = before["difference_interval"]
        lines.append(f"  Change: {before['difference']:+.1f} points (95% interval {low:+.1f} to {high:+.1f})")
        if low <= 0 <= high:
            lines.append("The validation set is too small to tell whether training helped.")
    elif after["interval"][1] - after["interval"][0] > _WIDE_INTERVAL:
        lines.append("The validation set is too small to tell how good the model is.")
    if record.get("refitted"):
        lines.append("The saved model then learnt from those questions too.")
    return lines

"""Fine-tuning the upper layers of BLIP's image and fusion encoders with LoRA (Hu et al. 2022), into a new backbone."""

import json
import logging
import math
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from tqdm import tqdm
from transformers import BlipForQuestionAnswering, get_linear_schedule_with_warmup

from hf_vqa import __version__
from hf_vqa.data.destination import refuse_to_delete
from hf_vqa.data.opening import open_datasets
from hf_vqa.errors import InputError
from hf_vqa.files.cache import cache_folder
from hf_vqa.files.columns import Columns
from hf_vqa.files.digests import file_digests
from hf_vqa.inference.batches import Order
from hf_vqa.models.processing import SHIM
from hf_vqa.pretrained import load_network, loading, quietly
from hf_vqa.starters import starter_features
from hf_vqa.training.accelerators import describe_hardware, make_accelerator
from hf_vqa.training.answer_likelihood import AnswerLikelihood, TokenizedAnswers, answered_rows
from hf_vqa.training.loop import WARM_UP
from hf_vqa.training.plan import digest
from hf_vqa.training.recipe import Count, Positive, Recipe
from hf_vqa.training.run_folder import RunFolder
from hf_vqa.vision.blip import load_tokenizer
from hf_vqa.vision.spec import FUSION_BACKBONE, FeatureSpec

logger = logging.getLogger(__name__)
SPLITS = ("train", "validation")


class TuningOptions(msgspec.Struct, forbid_unknown_fields=True):
    """What docs/training.md describes under `tune`. None means the starter's.

    Example:
        TuningOptions(layers=2, epochs=1)
    """

    backbone: str | None = None
    resolution: Count | None = None
    layers: Count = 4
    rank: Count = 16
    epochs: Count = 3
    batch_size: Count = 16
    learning_rate: Positive = 1e-4
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0


def tune(
    data: Any,
    out: str | Path,
    options: Mapping[str, Any] | None = None,
    *,
    images: str | Path | None = None,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes a whole BLIP folder, and returns the record that is saved as `out/training.json`.

    `data` is as for `train`, and `options` are the fields of `TuningOptions`.
    """
    try:
        chosen = msgspec.convert(options or {}, TuningOptions)
    except msgspec.ValidationError as error:
        raise InputError(f"bad option: {str(error).replace('$.', '')}") from None
    datasets = open_datasets(list(data) if isinstance(data, list | tuple) else [data], images, columns)
    folder, spec = RunFolder(out, overwrite), _starting_spec(chosen)
    refuse_to_delete(folder.out, [spec.backbone] if Path(spec.backbone).is_absolute() else [])
    if (folder.out / f"{SHIM}.py").exists():
        raise InputError(f"{folder.out}: holds a model, which a backbone never replaces. Name another folder.")
    if next(answered_rows(datasets, "train"), None) is None:
        raise InputError("tuning needs training questions that have a photo and an answer")
    photos = [*dict.fromkeys(row["path"] for row in chain(*(answered_rows(datasets, split) for split in SPLITS)))]
    settings = msgspec.to_builtins(chosen) | {"backbone": Path(spec.backbone).name, "resolution": spec.resolution}
    fingerprint = digest(settings, spec.version, [dataset.fingerprint for dataset in datasets], _contents(photos))
    if record := folder.earlier_record(fingerprint):
        logger.info("%s is already tuned with this data and these options", out)
        return record
    accelerator = make_accelerator(Recipe(), folder.logs)
    accelerator.wait_for_everyone()
    with folder.claimed(fingerprint) if accelerator.is_main_process else nullcontext():
        accelerator.wait_for_everyone()
        with folder.scratch() as scratch:
            tuner, tokenizer = Tuner(accelerator, spec, chosen), load_tokenizer(spec)
            longest = tuner.adapted.config.text_config.max_position_embeddings
            rows = [TokenizedAnswers(answered_rows(datasets, it), tokenizer, longest, scratch / it) for it in SPLITS]
            figures = tuner.fit(*rows)
        record = {
            "version": __version__,
            "data": [{"name": dataset.name, "credit": dataset.credit} for dataset in datasets],
            "options": settings,
            "fingerprint": fingerprint,
            "hardware": describe_hardware(accelerator),
            **figures,
        }
        if accelerator.is_main_process:
            with folder.finishing(record) as saved, quietly():
                tuner.adapted.merge_and_unload().save_pretrained(saved)
                tokenizer.save_pretrained(saved)
                (saved / "preprocessor_config.json").write_text(json.dumps(spec.preprocessing(), indent=2), "utf-8")
    accelerator.wait_for_everyone()
    return record


class Tuner:
    """A copy of BLIP with LoRA in its encoders' upper layers, and the loop that trains it.

    Example:
        figures = Tuner(accelerator, spec, TuningOptions()).fit(train_rows, validation_rows)
    """

    def __init__(self, accelerator: Accelerator, spec: FeatureSpec, options: TuningOptions) -> None:
        self.accelerator, self.options, self.side = accelerator, options, spec.resolution or 0
        with accelerator.main_process_first(), loading(spec.backbone):
            network = load_network(BlipForQuestionAnswering, torch.float32, **spec.pinned_source())
        torch.manual_seed(options.seed)
        targets = _upper_linear_layers(network, options.layers)
        self.adapted = get_peft_model(
            network, LoraConfig(r=options.rank, lora_alpha=options.rank, target_modules=targets)
        )
        self.learnt = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.likelihood, self.optimizer = accelerator.prepare(
            AnswerLikelihood(network, spec.preprocessing()).eval(),
            torch.optim.AdamW(self.learnt, options.learning_rate),
        )

    def fit(self, train: TokenizedAnswers, validation: TokenizedAnswers) -> dict[str, Any]:
        """Leaves the weights of the epoch that validated best, or else of the last."""
        options, accelerator = self.options, self.accelerator
        starts = range(0, len(train), options.batch_size)
        steps = options.epochs * len(starts)
        schedule = get_linear_schedule_with_warmup(self.optimizer.optimizer, int(WARM_UP * steps), steps)
        before, lowest = self.mean_loss(validation), math.inf
        history: list[dict[str, Any]] = []
        for epoch in range(1, options.epochs + 1):
            order = train.order(np.random.default_rng([options.seed, epoch]))
            total = torch.zeros((), device=accelerator.device)
            for start in tqdm(starts, "Tuning", unit="step", leave=False, disable=not accelerator.is_main_process):
                loss = self._summed_loss(train, order, start)
                accelerator.backward(loss * accelerator.num_processes / options.batch_size)
                accelerator.clip_grad_norm_(self.learnt, 1.0)
                self.optimizer.step()
                self.optimizer.zero_grad()
                schedule.step()
                total += loss.detach()
            mean, validated = accelerator.reduce(total, "sum").item() / len(train), self.mean_loss(validation)
            if not math.isfinite(mean + (validated or 0)):
                raise InputError(f"tuning diverged in epoch {epoch}. Lower the learning rate.")
            history.append({"epoch": epoch, "loss": mean, "validation_loss": validated})
            told = "" if validated is None else f", validation loss {validated:.3f}"
            logger.info("Epoch %d of %d: loss %.3f%s", epoch, options.epochs, mean, told)
            if (validated or 0) <= lowest:
                lowest, best = validated or 0, nn.utils.parameters_to_vector(self.learnt).detach()
        nn.utils.vector_to_parameters(best, self.learnt)
        figures = {"count": len(validation), "loss_before": before, "loss_after": lowest}
        return {"history": history, "validation": figures if len(validation) else None}

    @torch.no_grad()
    def mean_loss(self, rows: TokenizedAnswers) -> float | None:
        if not len(rows):
            return None
        order = rows.order()
        total = sum(self._summed_loss(rows, order, start) for start in range(0, len(rows), self.options.batch_size))
        return self.accelerator.reduce(total, "sum").item() / len(rows)

    def _summed_loss(self, rows: TokenizedAnswers, order: Order, start: int) -> Tensor:
        """Of this process's share of a batch. With none it runs a row at weight zero, since the others wait for it."""
        size, state = min(self.options.batch_size, len(rows) - start), self.accelerator
        low, high = (start + size * (state.process_index + edge) // state.num_processes for edge in (0, 1))
        inputs = rows.batch(order, low, max(high, low + 1), self.side)
        return (high > low) * self.likelihood(**{name: it.to(state.device) for name, it in inputs.items()}).sum()


def _starting_spec(options: TuningOptions) -> FeatureSpec:
    starter = FeatureSpec(**starter_features())
    is_starters = options.backbone is None and starter.resolution
    spec = starter if is_starters else FeatureSpec.for_backbone(options.backbone or FUSION_BACKBONE)
    if not spec.resolution:
        raise InputError(f"{options.backbone}: is not a BLIP for question answering, and no other can be tuned")
    return spec.at(options.resolution or starter.resolution or spec.resolution)


def _contents(photos: list[Path]) -> list[Any]:
    digests = file_digests(photos, cache_folder())
    for photo, found in zip(photos, digests, strict=True):
        if isinstance(found, OSError):
            raise InputError(f"{photo}: {found.strerror}. If the photos have moved, give their folder with --images.")
    return digests


def _upper_linear_layers(network: Any, count: int) -> list[str]:
    stacks = network.vision_model.encoder.layers, network.text_encoder.encoder.layer
    if count > (deepest := max(map(len, stacks))):
        raise InputError(f"this BLIP's encoders have {deepest} layers, so {count} cannot be tuned")
    upper = {module for stack in stacks for module in stack[-count:].modules() if isinstance(module, nn.Linear)}
    return [name for name, module in network.named_modules() if module in upper]

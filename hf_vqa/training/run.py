"""A whole training run: from prepared datasets to a saved, calibrated model with its card."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import torch
import xxhash
from accelerate import Accelerator, DistributedDataParallelKwargs

from hf_vqa import __version__
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from hf_vqa.hardware import fast_precision, processes
from hf_vqa.models import MODELS
from hf_vqa.models.base import Corpus, VqaModel
from hf_vqa.models.loading import load_model
from hf_vqa.models.processing import Row
from hf_vqa.models.scores import fit_calibration
from hf_vqa.pretrained import quietly
from hf_vqa.scoring.summary import Summary, row_score
from hf_vqa.training.batches import EncodedRows
from hf_vqa.training.card import model_card
from hf_vqa.training.features import PHOTO_COLUMNS, PhotoFeatures, located_rows
from hf_vqa.training.inference import answer_rows
from hf_vqa.training.loop import Loop, TrainingSet
from hf_vqa.training.recipe import Recipe, make_recipe
from hf_vqa.training.run_folder import RunFolder
from hf_vqa.training.sources import TrainingSource, validation_rows
from hf_vqa.vision.digests import file_digest
from hf_vqa.vision.extraction import open_store
from hf_vqa.vision.spec import DEFAULT_BACKBONE, FeatureSpec
from hf_vqa.vision.store import MANIFEST, FeatureStore
from hf_vqa.vision.text_anchors import has_text_tower, text_anchors

logger = logging.getLogger(__name__)
SAMPLED_PHOTOS = 512  # for the features' mean
CALIBRATION_ROWS = 50_000


def train(
    data: Sequence[str | Path],
    out: str | Path,
    options: Mapping[str, Any],
    *,
    start: str | Path | None = None,
    features: str | Path | None = None,
    images: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Trains on the datasets' train splits, and returns the record that is saved as `out/training.json`.

    `options` are a recipe's fields. Run again after an interruption, it goes on where it stopped.
    """
    run = Run([PreparedDataset.open(name, images) for name in data], options, start, features)
    folder = RunFolder(out, overwrite)
    folder.earlier_record(run.fingerprint)
    run.find_photos()
    if record := folder.earlier_record(run.fingerprint):
        logger.info("%s is already trained with this data and recipe", out)
        return record
    state = processes()
    state.wait_for_everyone()
    with folder.claimed(run.fingerprint) if state.is_main_process else nullcontext():
        folder.unfinished.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.unfinished, prefix="rows-", ignore_cleanup_errors=True) as scratch:
            loop = run.build(Path(scratch), folder.logs)
            history = loop.run(run.validation_accuracy, folder.checkpoint, run.fingerprint).history
        record = run.finish(loop.accelerator, history)
        if state.is_main_process:
            with folder.finishing(record) as saved, quietly():
                run.model.save_pretrained(saved)
                run.processor.save_pretrained(saved)
                (saved / "README.md").write_text(model_card(folder.out.name, record), encoding="utf-8")
    state.wait_for_everyone()
    return record


class Run:
    """The steps of `train`, in the order of the methods."""

    model: VqaModel
    processor: Any

    def __init__(
        self,
        datasets: Sequence[PreparedDataset],
        options: Mapping[str, Any],
        start: str | Path | None,
        features: str | Path | None,
    ) -> None:
        self.datasets, self.start = datasets, start
        self.earlier = load_model(start) if start else None
        kind = options.get("model") or (self.earlier[0].config.model_type if self.earlier else "dag")
        if not isinstance(kind, str) or kind not in MODELS:
            raise InputError(f"there is no model {kind!r}. The models are {', '.join(MODELS)}.")
        self.model_class = MODELS[kind]
        self.recipe = make_recipe({**options, "model": kind}, self.model_class.training_defaults)
        self.model_class.config_class.from_settings(self.recipe.settings)  # a bad setting is reported before any work
        if self.earlier and (self.recipe.settings or type(self.earlier[0]) is not self.model_class):
            raise InputError(f"{start}: a model that training starts from keeps its own kind and settings")
        self.store = open_store(self._feature_spec(features), features)
        named_files = [
            value for value in self.recipe.settings.values() if isinstance(value, str) and Path(value).is_file()
        ]
        self.fingerprint = _digest(
            msgspec.to_builtins(
                msgspec.structs.replace(self.recipe, checkpoint_seconds=0, trackers=[], gradient_accumulation=1)
            ),
            [dataset.fingerprint for dataset in datasets],
            self.store.spec.folder_name,
            [file_digest(path) for path in named_files],
            self.earlier and [tensor.double().sum().item() for tensor in self.earlier[0].state_dict().values()],
        )

    def _feature_spec(self, features: str | Path | None) -> FeatureSpec:
        backbone = self.recipe.backbone
        if self.earlier:
            spec = self.earlier[0].config.feature_spec
            if backbone and backbone != spec.backbone:
                raise InputError(f"{self.start}: learnt from {spec.backbone}, so it cannot go on with {backbone}")
            return spec
        if not backbone and features and Path(features, MANIFEST).exists():
            return FeatureStore(features).spec
        return FeatureSpec.for_backbone(backbone or DEFAULT_BACKBONE)

    def find_photos(self) -> None:
        self.sources = [TrainingSource(dataset, self.recipe.derived_questions) for dataset in self.datasets]
        used = [
            (dataset, split)
            for dataset in self.datasets
            for split in ("train", "validation")
            if split in dataset.splits
        ]
        rows = chain.from_iterable(located_rows(dataset, split, PHOTO_COLUMNS) for dataset, split in used)
        self.photos = PhotoFeatures(self.store if self.model_class.needs_photos else None, rows, all_need_photos=False)
        if self.model_class.needs_photos and not self.photos.keys:
            raise InputError(
                f"{self.datasets[0].name}: has no photos. Prepare it with --images, or give imported features with --features."
            )
        self.fingerprint += _digest(self.photos.keys)

    def rows(self) -> Iterator[Row]:
        for row in chain.from_iterable(source.rows() for source in self.sources):
            row["has_photo"] = self.photos.has_photo(row)
            yield row

    def build(self, scratch: Path, logs: Path) -> Loop:
        accelerator = _accelerator(self.recipe, logs)
        torch.manual_seed(self.recipe.seed)
        corpus = Corpus(
            self.rows,
            self.store.spec,
            self._region_sample(),
            self.datasets[0].label_space(),
            lambda: chain.from_iterable(dataset.facts() for dataset in self.datasets),
            lambda: chain.from_iterable(source.scene_graphs() for source in self.sources),
        )
        with accelerator.main_process_first():  # the others then find its downloads and anchors in the cache
            if self.earlier:
                self.model, self.processor = self.earlier[0].grown(self.earlier[1], corpus)
            else:
                self.model, self.processor = self.model_class.for_corpus(corpus, self.recipe.settings)
        self.model.config.calibration = None
        numbers: list[np.ndarray] = []

        def encode(rows: Iterator[Row]) -> Iterator[Any]:
            while chunk := list(islice(rows, 4096)):
                numbers.append(np.array([self.photos.number(row) for row in chunk], np.int32))
                yield self.processor.encode_for_training(chunk)

        encoded = EncodedRows(encode(self.rows()), self.processor.padding, scratch)
        data = TrainingSet(encoded, np.concatenate(numbers), self.photos)
        self.recipe = self.recipe.sized_for(len(data.photo_numbers))
        self.photos.keep_on(accelerator.device)
        self._report_shared_photos(data.photo_numbers)
        logger.info("Training %s on %s questions", self.recipe.model, f"{len(data.photo_numbers):,}")
        return Loop(accelerator, self.model, data, self.recipe)

    def _region_sample(self) -> torch.Tensor:
        if not self.model_class.needs_photos:
            return text_anchors(self.store.spec)(["yes"]) if has_text_tower(self.store.spec) else torch.ones(1, 1)
        rows = chain.from_iterable(located_rows(dataset, "train", PHOTO_COLUMNS) for dataset in self.datasets)
        numbers = sorted({number for row in rows if (number := self.photos.number(row)) >= 0})
        if not numbers:
            raise InputError(f"{self.datasets[0].name}: none of its training questions has a photo")
        chosen = numbers[:: -(-len(numbers) // SAMPLED_PHOTOS)]
        return torch.cat([self.store[self.photos.keys[number]][0] for number in chosen])

    def _report_shared_photos(self, numbers: np.ndarray) -> None:
        """Compares content, so it also finds copies, and overlaps between datasets."""
        keys = self.photos.keys
        trained = {keys[number] for number in np.unique(numbers).tolist() if number >= 0}
        validated = {keys[number] for row in self._validation_rows() if (number := self.photos.number(row)) >= 0}
        if shared := trained & validated:
            logger.warning("%d validation photos are also training photos, which flatters validation", len(shared))

    def _validation_rows(self) -> Iterator[Row]:
        return filter(self.photos.has_photo, validation_rows(self.datasets))

    def validation_accuracy(self) -> float | None:
        answered = answer_rows(self.model, self.processor, self._validation_rows(), self.photos)
        scores = np.fromiter((row_score(row, answers[0]["answer"]) for row, answers in answered), float)
        return 100 * float(scores.mean()) if len(scores) else None

    def finish(self, accelerator: Accelerator, history: list[dict[str, Any]]) -> dict[str, Any]:
        """Calibrates the model on the validation data, and describes the run."""
        summary, pairs = Summary(), []
        for row, (best, *_) in answer_rows(self.model, self.processor, self._validation_rows(), self.photos):
            score = summary.add(row, best | {"score": None})
            if best["answer"] is not None and len(pairs) < CALIBRATION_ROWS:
                pairs.append((best["score"], score))
        if pairs:
            self.model.config.calibration = fit_calibration(*zip(*pairs, strict=True))
        accelerator.end_training() if self.recipe.trackers else None
        recipe = msgspec.to_builtins(self.recipe)
        device = torch.cuda.get_device_name() if accelerator.device.type == "cuda" else accelerator.device.type.upper()
        return {
            "version": __version__,
            "fingerprint": self.fingerprint,
            "data": [
                {
                    "name": item.name,
                    "questions": item.num_rows("train"),
                    "credit": item.credit,
                    "fingerprint": item.fingerprint,
                }
                for item in self.datasets
            ],
            "started_from": self.start and _without_folders(str(self.start)),
            "features": _without_folders(self.store.spec.backbone),
            "recipe": recipe
            | {
                "backbone": _without_folders(recipe["backbone"]),
                "settings": {name: _without_folders(value) for name, value in recipe["settings"].items()},
            },
            "hardware": f"{accelerator.num_processes} x {device}, {accelerator.mixed_precision.replace('no', 'fp32')}, torch {torch.__version__}",
            "history": history,
            "validation": summary.result() if history[-1]["validation_accuracy"] is not None else None,
        }


def _accelerator(recipe: Recipe, logs: Path) -> Accelerator:
    device = processes().device
    precision = recipe.precision.replace("fp32", "no")
    if precision == "auto":
        launched = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
        precision = fast_precision(device) if launched == "no" else launched
    if precision == "fp16" and device.type == "cpu":
        raise InputError("precision fp16 needs a GPU. On a CPU, use bf16 or fp32.")
    try:
        accelerator = Accelerator(
            cpu=device.type == "cpu",
            mixed_precision=precision,
            log_with=recipe.trackers or None,
            project_dir=logs,
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
        )
    except ValueError as error:
        raise InputError(f"bad recipe: {error}") from None
    if len(accelerator.log_with) < len(recipe.trackers):
        raise InputError(f"bad recipe: not all of the trackers {', '.join(recipe.trackers)} are installed")
    if recipe.trackers:
        accelerator.init_trackers("hf_vqa", {name: str(value) for name, value in msgspec.to_builtins(recipe).items()})
    return accelerator


def _digest(*values: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())


def _without_folders(value: Any) -> Any:
    """A card may be published, so a local path is cut to its last name."""
    return Path(value).name if isinstance(value, str) and value and Path(value).exists() else value

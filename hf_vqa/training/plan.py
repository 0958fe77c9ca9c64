"""What a run will do, settled and checked before any long work."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from hf_vqa.files.hashing import file_digest
from hf_vqa.models import MODELS
from hf_vqa.models.kmnet import KmNetModel
from hf_vqa.models.loading import load_model
from hf_vqa.models.migration import in_first_order
from hf_vqa.models.own import own_model, source_files
from hf_vqa.starters import STARTER
from hf_vqa.training.recipe import LATER_OPTIONS, NOTHING, Recipe, make_recipe
from hf_vqa.vision.spec import DEFAULT_BACKBONE, FUSION_BACKBONE, FeatureSpec
from hf_vqa.vision.store import MANIFEST, FeatureStore

_FIXED_SETTINGS = (
    "grounding",
    "objective",
    "word_vectors",
    "text_encoder",
    "label_space",
    "corrections",
    "evidence",
    "memory_rows",
)
TEACHING_DEFAULTS = {"learning_rate": 1.5e-3, "weight_decay": 2, "derived_questions": 0}


class TrainingPlan:
    """The model to start from, the recipe and the features of a run.

    Example:
        plan = TrainingPlan([PreparedDataset.open("my-data")], {"epochs": 3})
    """

    def __init__(
        self,
        datasets: Sequence[PreparedDataset],
        options: Mapping[str, Any],
        start: str | Path | None = None,
        features: str | Path | None = None,
        facts: Sequence[str | Path] = (),
    ) -> None:
        """`options` are a recipe's fields, `start` is a model to go on from, and `features` is a store's folder."""
        self.datasets, self.features, self.facts = datasets, features, facts
        if facts and not (start or options.get("start_from")):
            options = {"model": "kmnet", **options}
        self.start = start or self._default_start(options)
        self.earlier = load_model(self.start) if self.start else None
        kind = options.get("model") or (self.earlier[0].config.model_type if self.earlier else "dag")
        if not isinstance(kind, str) or not (kind in MODELS or ":" in kind):
            raise InputError(f"there is no model {kind!r}. The models are {', '.join(MODELS)}, or your module:Class.")
        self.model_class = MODELS.get(kind) or own_model(kind)
        kind = self.model_class.config_class.model_type
        self.recipe = make_recipe({**options, "model": kind}, self.model_class.training_defaults)
        self._check_settings()
        if facts and not issubclass(self.model_class, KmNetModel):
            raise InputError(f"facts can be given only to a kmnet model, and this one is {kind}")
        self.spec = self._feature_spec()
        self.is_teaching = bool(self.spec.resolution) and kind == "dag"
        if self.spec.resolution and not (self.earlier and kind == "kmnet"):
            self._plan_teaching(options)
        is_held_out = all(item.validation_is_held_out for item in datasets if "validation" in item.splits)
        self.refits = bool(self.spec.resolution) and is_held_out if self.recipe.refit is None else self.recipe.refit
        self.chooses_rate = self.is_teaching and not (options.get("learning_rate") or options.get("stages"))
        self.fingerprint = self._fingerprint()

    def _default_start(self, options: Mapping[str, Any]) -> str | None:
        """The starter, unless anything about the run calls for another model."""
        if start := options.get("start_from"):
            return None if start == NOTHING else str(start)
        settings, store = options.get("settings", {}), self._store_spec
        if settings.get("grounding") == "pretrained" and not options.get("backbone"):
            return STARTER
        if options.get("backbone") or settings or (store and not store.resolution):
            return None
        if options.get("model") == "kmnet":  # with layouts, it learns the paper's own estimator and visual module
            has_layouts = any(row["layout"] for item in self.datasets for row in item.rows("train", ["layout"]))
            return None if has_layouts else "starter-kmnet"
        return STARTER if options.get("model", "dag") == "dag" else None

    @cached_property
    def _store_spec(self) -> FeatureSpec | None:
        return FeatureStore(self.features).spec if self.features and Path(self.features, MANIFEST).exists() else None

    def _plan_teaching(self, options: Mapping[str, Any]) -> None:
        settings = self.recipe.settings
        if not self.is_teaching or settings.get("grounding", "pretrained") != "pretrained":
            raise InputError(f"{self.spec.backbone}: serves only DAG's pretrained grounding. Name another backbone.")
        if self.earlier:
            self.earlier[0].config.update(settings | {"features": asdict(self.spec)})
        chosen = {"model": "dag", "settings": settings if self.earlier else settings | {"grounding": "pretrained"}}
        self.recipe = make_recipe({**options, **chosen}, TEACHING_DEFAULTS)

    def _check_settings(self) -> None:
        settings, config_class = self.recipe.settings, self.model_class.config_class
        for name in settings.keys() - {item.name for item in fields(config_class)}:
            if meant := get_close_matches(name, Recipe.__struct_fields__, 1, 0.8):
                raise InputError(f"bad recipe: there is no option {name!r}. Is it {meant[0]}?")
        config_class.from_settings(settings)
        if settings.get("grounding") == "pretrained" and self.recipe.backbone is None and not self.earlier:
            self.recipe.backbone = FUSION_BACKBONE
        if self.earlier:
            config = self.earlier[0].config
            kept = {"model": config.model_type} | {name: getattr(config, name, None) for name in settings}
            if getattr(config, "is_pretrained", False) and not config.corrections:  # its networks are yet to be made
                kept |= {name: value for name, value in settings.items() if name not in _FIXED_SETTINGS}
            for name, value in ({"model": self.recipe.model} | settings).items():
                if value != kept[name]:
                    raise InputError(f"{self.start}: has {name} {kept[name]}, which further training cannot change")

    def _feature_spec(self) -> FeatureSpec:
        backbone, resolution, store = self.recipe.backbone, self.recipe.resolution, self._store_spec
        if not self.earlier:
            return (
                store if store and not backbone else FeatureSpec.for_backbone(backbone or DEFAULT_BACKBONE, resolution)
            )
        spec = self.earlier[0].config.feature_spec
        is_same = not backbone or spec.backbone in (backbone, str(Path(backbone).resolve()))
        if spec.resolution:  # any BLIP can take another's place, at any resolution
            other = (store or spec) if is_same else FeatureSpec.for_backbone(str(backbone))
            if other.resolution:
                return other.at(resolution or (store or spec).resolution or spec.resolution)
            backbone, is_same = other.backbone, False
        if not is_same:
            raise InputError(f"{self.start}: learnt from {spec.backbone}, so it cannot go on with {backbone}")
        if resolution:
            raise InputError(f"{spec.backbone}: has a fixed resolution. Only BLIP's can be set.")
        return spec

    def _fingerprint(self) -> str:
        """Of all that decides the result, except the photos. The options left out may change on resuming."""
        recipe = msgspec.structs.replace(self.recipe, checkpoint_seconds=0, trackers=[], gradient_accumulation=1)
        named_files = [value for value in recipe.settings.values() if isinstance(value, str) and Path(value).is_file()]
        tensors = self.earlier[0].state_dict() if self.earlier else {}
        # KM-net's ranker never trains, and a run of format 1 had none.
        weights = [tensors[name] for name in in_first_order(tensors) if not name.startswith("ranker.")]
        options = {name: value for name, value in msgspec.to_builtins(recipe).items() if name not in LATER_OPTIONS}
        return digest(
            options | {name: True for name in ("refits", "chooses_rate") if getattr(self, name)},
            [dataset.fingerprint for dataset in self.datasets],
            self.spec.folder_name,
            [file_digest(path) for path in (*named_files, *self.facts, *source_files(self.model_class))],
            [xxhash.xxh3_64_hexdigest(tensor.numpy().tobytes()) for tensor in weights] or None,
        )


def digest(*values: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())

"""What a run will do, settled and checked before any long work."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from hf_vqa.files.hashing import file_digest
from hf_vqa.models import MODELS
from hf_vqa.models.loading import load_model
from hf_vqa.training.recipe import Recipe, make_recipe
from hf_vqa.vision.spec import DEFAULT_BACKBONE, FeatureSpec
from hf_vqa.vision.store import MANIFEST, FeatureStore


class Plan:
    def __init__(
        self,
        datasets: Sequence[PreparedDataset],
        options: Mapping[str, Any],
        start: str | Path | None = None,
        features: str | Path | None = None,
    ) -> None:
        """`options` are a recipe's fields, `start` is a model to go on from, and `features` is a store's folder."""
        self.datasets, self.start, self.features = datasets, start, features
        self.earlier = load_model(start) if start else None
        kind = options.get("model") or (self.earlier[0].config.model_type if self.earlier else "dag")
        if not isinstance(kind, str) or kind not in MODELS:
            raise InputError(f"there is no model {kind!r}. The models are {', '.join(MODELS)}.")
        self.model_class = MODELS[kind]
        self.recipe = make_recipe({**options, "model": kind}, self.model_class.training_defaults)
        self._check_settings()
        self.spec = self._feature_spec()
        self.fingerprint = self._fingerprint()

    def _check_settings(self) -> None:
        settings, config_class = self.recipe.settings, self.model_class.config_class
        for name in settings.keys() - {item.name for item in fields(config_class)}:
            if meant := get_close_matches(name, Recipe.__struct_fields__, 1, 0.8):
                raise InputError(f"bad recipe: there is no option {name!r}. Is it {meant[0]}?")
        config_class.from_settings(settings)
        if self.earlier:
            config = self.earlier[0].config
            kept = {"model": config.model_type} | {name: getattr(config, name, None) for name in settings}
            for name, value in ({"model": self.recipe.model} | settings).items():
                if value != kept[name]:
                    raise InputError(f"{self.start}: has {name} {kept[name]}, which further training cannot change")

    def _feature_spec(self) -> FeatureSpec:
        backbone = self.recipe.backbone
        if self.earlier:
            spec = self.earlier[0].config.feature_spec
            if backbone and spec.backbone not in (backbone, str(Path(backbone).resolve())):
                raise InputError(f"{self.start}: learnt from {spec.backbone}, so it cannot go on with {backbone}")
            return spec
        if not backbone and self.features and Path(self.features, MANIFEST).exists():
            return FeatureStore(self.features).spec
        return FeatureSpec.for_backbone(backbone or DEFAULT_BACKBONE)

    def _fingerprint(self) -> str:
        """Of all that decides the result, except the photos. The options left out may change on resuming."""
        recipe = msgspec.structs.replace(self.recipe, checkpoint_seconds=0, trackers=[], gradient_accumulation=1)
        named_files = [value for value in recipe.settings.values() if isinstance(value, str) and Path(value).is_file()]
        weights = self.earlier[0].state_dict().values() if self.earlier else ()
        return digest(
            msgspec.to_builtins(recipe),
            [dataset.fingerprint for dataset in self.datasets],
            self.spec.folder_name,
            [file_digest(path) for path in named_files],
            [xxhash.xxh3_64_hexdigest(tensor.numpy().tobytes()) for tensor in weights] or None,
        )


def digest(*values: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())

"""How features are made. A store and a model each record it, and only equal records go together."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import xxhash
from PIL.Image import Resampling

from hf_vqa.errors import InputError
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.sources import read_json
from hf_vqa.limits import MAX_RESOLUTION

DEFAULT_BACKBONE = "google/siglip-base-patch16-224"
FUSION_BACKBONE = "Salesforce/blip-vqa-base"
RESOLUTION = 288  # pixels, for a backbone with a fusion encoder
PIXELS = "pixels"  # built-in colour and edge statistics, which need no download
WINDOWS, PATCHES, TEXT, IMPORTED = "windows-36", "patches", "text", "imported"


@dataclass(frozen=True)
class FeatureSpec:
    backbone: str  # a Hub id, a folder or PIXELS; for imported features, a description with their width
    version: str = ""  # the Hub commit, or a digest of the folder's files
    method: str = WINDOWS

    @classmethod
    def for_backbone(cls, backbone: str, resolution: int | None = None) -> "FeatureSpec":
        """Pins the backbone as it is today. BLIP's regions are its patches, and any other's are fixed windows."""
        spec, config = cls(PIXELS), None
        if Path(backbone).is_dir():
            spec, config = (
                cls(str(Path(backbone).resolve()), _folder_digest(Path(backbone))),
                f"{backbone}/config.json",
            )
        elif backbone != PIXELS:
            from huggingface_hub import hf_hub_download

            try:
                config = hf_hub_download(backbone, "config.json")
            except (OSError, ValueError) as error:
                raise InputError(
                    f"{backbone}: is not a model folder, nor a Hub model within reach ({error})"
                ) from None
            spec = cls(backbone, Path(config).parent.name)
        kind = read_json(Path(config), dict).get("model_type") if config and Path(config).is_file() else None
        if kind == "blip":
            return spec.at(resolution or RESOLUTION)
        if resolution:
            raise InputError(f"{backbone}: has a fixed resolution. Only BLIP's can be set.")
        return spec._resized_as_configured() if kind == "siglip" else spec

    def _resized_as_configured(self) -> "FeatureSpec":
        """The filter is part of the method, since SigLIP2's features were once made with another than its own."""
        resampling = Resampling(self.preprocessing().get("resample", self.resampling))
        return self if resampling == self.resampling else replace(self, method=f"{WINDOWS}-{resampling.name.lower()}")

    def preprocessing(self) -> dict[str, Any]:
        """The settings of the backbone's image processor."""
        from transformers import ImageProcessingMixin

        from hf_vqa.pretrained import loading

        with loading(self.backbone):
            return ImageProcessingMixin.get_image_processor_dict(**self.pinned_source())[0]

    @property
    def resampling(self) -> Resampling:
        """The filter with which a photo is resized."""
        return Resampling.__members__.get(self.method.rpartition("-")[2].upper(), Resampling.BICUBIC)

    def at(self, resolution: int) -> "FeatureSpec":
        """The same BLIP, reading photos of another size."""
        if not 0 < resolution <= MAX_RESOLUTION or resolution % 16:
            raise InputError(f"the resolution must be a multiple of 16, up to {MAX_RESOLUTION:,}, not {resolution}")
        return replace(self, method=f"{PATCHES}-{resolution}")

    @property
    def resolution(self) -> int | None:
        """The side of a photo in pixels, where the regions are the patches that a fusion encoder reads."""
        kind, _, side = self.method.partition("-")
        return int(side) if kind == PATCHES else None

    @property
    def folder_name(self) -> str:
        digest = xxhash.xxh3_64_hexdigest(json.dumps(asdict(self)).encode())
        return f"{re.sub(r'[^A-Za-z0-9.-]+', '-', Path(self.backbone).name)}-{self.method}-{digest}"

    def pinned_source(self) -> dict[str, str]:
        """Arguments for `from_pretrained` that give the recorded weights and no others."""
        if self.method == IMPORTED:
            raise InputError(
                f"This model learnt from imported features ({self.backbone}), which cannot be made from a photo. "
                "Give it a prepared dataset and the imported store (--features)."
            )
        if not Path(self.backbone).is_absolute():
            return {"pretrained_model_name_or_path": self.backbone, "revision": self.version}
        if _folder_digest(Path(self.backbone)) != self.version:
            raise InputError(f"{self.backbone}: this backbone is gone or has changed since the features were made")
        return {"pretrained_model_name_or_path": self.backbone}

    def __str__(self) -> str:
        return f"{self.backbone} ({', '.join(filter(None, [self.method, self.version[:8]]))})"


def _folder_digest(folder: Path) -> str:
    files = sorted([*folder.glob("*.safetensors"), *folder.glob("*.json")])
    return xxhash.xxh3_128_hexdigest("".join(map(file_digest, files)).encode())

"""Where the rows' photos come from: a feature store, or the backbone there and then."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hf_vqa.models.processing import Row
from hf_vqa.recent import Recent
from hf_vqa.vision.fusion import Patches
from hf_vqa.vision.recent import encode_photos
from hf_vqa.vision.regions import Regions, pooled_patches
from hf_vqa.vision.spec import FeatureSpec

NO_PHOTO = -1
POOLED_PHOTOS = 4096  # 230 MB


class PhotoSource:
    """Numbers the photos that rows refer to, and gives a batch of them as a model takes it.

    Example:
        regions = photos.regions(np.array([photos.number(row) for row in rows]), device)
    """

    spec: FeatureSpec | None  # None for a model that never looks
    keys: list[str]  # by number
    folder: Path | None = None  # the store's, where frozen networks' results are kept too

    def __init__(self) -> None:
        self._pooled: Recent[int, tuple[Tensor, Tensor]] = Recent(POOLED_PHOTOS)

    def number(self, row: Row) -> int:
        raise NotImplementedError

    def features(self, key: str) -> tuple[Tensor, Tensor]:
        """The backbone's (regions, features) and (regions, 4)."""
        raise NotImplementedError

    def of_photo(self, number: int) -> tuple[Tensor, Tensor]:
        """The regions that a model attends to."""
        if self.spec is None or number == NO_PHOTO:
            size = self.features(self.keys[0])[0].shape[1] if self.spec and self.keys else 1
            return torch.zeros(1, size, dtype=torch.float16), torch.tensor([[0.0, 0, 1, 1]])
        if not self.spec.resolution:
            return self.features(self.keys[number])
        if (pooled := self._pooled.get(number)) is None:
            pooled = self._pooled[number] = pooled_patches(self.features(self.keys[number])[0])
        return pooled

    def regions(self, numbers: np.ndarray, device: torch.device) -> Regions:
        return Regions.stack([self.of_photo(number) for number in numbers.tolist()]).to(device)

    def patches(self, number: int) -> Patches | None:
        """What a fusion encoder reads, where the backbone has one."""
        if not (self.spec and self.spec.resolution):
            return None
        return Patches(self.keys[number], self.features(self.keys[number])[0], self.folder)


class GivenPhotos(PhotoSource):
    """The photos of one call of the pipeline. Nothing about them is written to disk.

    Example:
        photos = GivenPhotos([{"image": Path("cat.jpg")}], model.config.feature_spec, model.device)
    """

    def __init__(self, rows: Sequence[Row], spec: FeatureSpec, device: torch.device) -> None:
        super().__init__()
        keys, self._encoded = encode_photos([row["image"] for row in rows], spec, device)
        self.spec, self.keys = spec, list(self._encoded)
        numbers = {key: at for at, key in enumerate(self.keys)}
        self._numbers = {id(row["image"]): numbers[key] for row, key in zip(rows, keys, strict=True)}

    def number(self, row: Row) -> int:
        return self._numbers[id(row["image"])]

    def features(self, key: str) -> tuple[Tensor, Tensor]:
        return self._encoded[key][:2]

    def size(self, row: Row) -> tuple[int, int]:
        return self._encoded[self.keys[self.number(row)]].size

"""Finding the stored features of each row's photo, and extracting those that are missing."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError, Problems
from hf_vqa.hardware import free_memory, moved
from hf_vqa.inference.photos import NO_PHOTO, PhotoSource
from hf_vqa.models.processing import Row
from hf_vqa.vision.extraction import PhotoCrop, extract, open_store
from hf_vqa.vision.regions import Regions
from hf_vqa.vision.spec import IMPORTED, FeatureSpec
from hf_vqa.vision.store import MANIFEST, FeatureStore

PHOTO_COLUMNS = ("question_id", "image_id", "image", "box")


def located_rows(
    dataset: PreparedDataset, split: str, columns: Sequence[str] | None = None
) -> Iterator[dict[str, Any]]:
    """The split's rows, each with the `photo_root` that its `image` starts from."""
    root = str(dataset.photo_root) if dataset.photo_root else None
    for row in dataset.rows(split, columns):
        row["photo_root"] = root
        yield row


def store_for(spec: FeatureSpec, folder: str | Path | None) -> FeatureStore:
    """The store in `folder`, or else the shared cache. Imported features cannot be made again, so they need theirs."""
    if spec.method == IMPORTED and not (folder and Path(folder, MANIFEST).exists()):
        raise InputError(
            f"this model learnt from imported features ({spec.backbone}); give their store with --features"
        )
    return open_store(spec, folder)


class StoredPhotos(PhotoSource):
    """The rows' photos in a feature store, which gains those that it lacks. It is None for a model that never looks.

    With `skipped`, photos that cannot be read are counted there, and are no error.

    Example:
        photos = StoredPhotos(open_store(spec), located_rows(dataset, "test"), all_need_photos=True)
    """

    def __init__(
        self,
        store: FeatureStore | None,
        rows: Iterable[Row],
        *,
        all_need_photos: bool,
        skipped: Problems | None = None,
    ) -> None:
        super().__init__()
        self.store = store
        self.spec, self.folder = (None, None) if store is None else (store.spec, store.folder)
        self._by_id = store is not None and store.spec.method == IMPORTED
        self._numbers: dict[Any, int] = {}
        self._resident: Regions | None = None
        problems = Problems("photos")
        for row in rows if store is not None else ():
            if self._by_id and row.get("box"):
                raise InputError(
                    f"question {row['question_id']} is about a box, so it needs its photo, not --features"
                )
            if (identity := self._identity(row)) is not None:
                self._numbers.setdefault(identity, len(self._numbers))
            elif all_need_photos:
                problems.add(f"question {row['question_id']} has no photo")
        problems.raise_if_any("Prepare the dataset with --images, or give imported features with --features.")
        self.keys: list[str] = list(self._numbers)
        if store is not None and self._by_id:
            for image_id in self.keys:
                if image_id not in store:
                    problems.add(f"{store.folder} has no features for image {image_id}")
            problems.raise_if_any("Import the files that hold them: hf-vqa extract --import FILE --out STORE")
        elif store is not None:
            crops = [PhotoCrop(Path(root, image), box) for root, image, box in self._numbers]
            keys = dict(zip(self._numbers, extract(crops, store, skipped), strict=True))
            good = [identity for identity, key in keys.items() if key in store]
            self._numbers, self.keys = {one: at for at, one in enumerate(good)}, [keys[one] for one in good]

    def _identity(self, row: Row) -> Any:
        if self._by_id:
            return row["image_id"]
        if row["image"] is None or row["photo_root"] is None:
            return None
        box = row.get("box")
        return row["photo_root"], row["image"], box and tuple(box)

    def number(self, row: Row) -> int:
        return self._numbers.get(self._identity(row), NO_PHOTO)

    def key(self, row: Row) -> str | None:
        """Changes with the photo's content."""
        return None if (number := self.number(row)) == NO_PHOTO else self.keys[number]

    def is_skipped(self, row: Row) -> bool:
        return self.store is not None and self.number(row) == NO_PHOTO

    def has_photo(self, row: Row) -> bool:
        return self.store is None or self._identity(row) is not None

    def features(self, key: str) -> tuple[torch.Tensor, torch.Tensor]:
        assert self.store is not None
        return self.store[key]

    def regions(self, numbers: np.ndarray, device: torch.device) -> Regions:
        if self._resident is None:
            return super().regions(numbers, device)
        index = moved(torch.from_numpy(numbers), device)
        return Regions(*(tensor[index] for tensor in self._resident))

    def keep_on(self, device: torch.device) -> None:
        """Copies all the features to a GPU that has room to spare."""
        if self.store is None or not self.keys or not (free := free_memory(device)):
            return
        regions, size = max(self.of_photo(number)[0].shape for number in range(len(self.keys)))
        numbers = np.append(np.arange(len(self.keys)), NO_PHOTO)  # so that -1 indexes the blank photo
        if 2 * len(numbers) * regions * size > free / 2:
            return
        resident = Regions(
            torch.zeros(len(numbers), regions, size, dtype=torch.float16, device=device),
            torch.zeros(len(numbers), regions, 4, device=device),
            torch.zeros(len(numbers), regions, dtype=torch.bool, device=device),
        )
        for start in range(0, len(numbers), 256):
            for whole, part in zip(resident, self.regions(numbers[start : start + 256], device), strict=True):
                whole[start : start + 256, : part.shape[1]] = part
        self._resident = resident

"""The feature store: immutable, memory-mapped safetensors shards in half precision.

A shard appears whole or not at all, under a name of its own, so a kill loses only the shard in progress and any
number of processes may write at once.
"""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from uuid import uuid4

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from hf_vqa.errors import InputError, check_format_version
from hf_vqa.files.writing import atomic_file, recover
from hf_vqa.vision.spec import FeatureSpec

FORMAT_VERSION = 1
MANIFEST = "store.json"
SHARD_BYTES = 64 * 2**20
SHARD_SECONDS = 60

Entry = tuple[str, Tensor, Tensor]  # key, (regions, features), (regions, 4)


class FeatureStore:
    """Maps a key to the features and boxes of any number of regions."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        try:
            manifest = json.loads((self.folder / MANIFEST).read_text(encoding="utf-8"))
            check_format_version(self.folder, manifest.get("format_version"), FORMAT_VERSION)
            self.spec = FeatureSpec(**manifest["made_with"])
        except (OSError, json.JSONDecodeError, UnicodeError, AttributeError, KeyError, TypeError):
            raise InputError(f"{self.folder}: is not a feature store (it has no readable {MANIFEST})") from None
        self._shards: dict[str, tuple[Tensor, Tensor]] = {}
        self._places: dict[str, tuple[str, int, int]] = {}  # key to shard, first row, end row
        self.refresh()

    @classmethod
    def create(cls, folder: str | Path, spec: FeatureSpec) -> "FeatureStore":
        """Opens the store in `folder`, making it if there is none. One made differently is refused."""
        folder = Path(folder)
        has_other_files = any(not path.name.startswith(".") for path in folder.glob("*"))
        if not (folder / MANIFEST).exists():
            if has_other_files:
                raise InputError(f"{folder}: holds other files. Name a new folder for the feature store.")
            with atomic_file(folder / MANIFEST) as partial:
                partial.write_text(json.dumps({"format_version": FORMAT_VERSION, "made_with": asdict(spec)}, indent=2))
        recover(folder)
        store = cls(folder)
        if store.spec != spec:
            raise InputError(f"{folder}: holds features made with {store.spec}, but {spec} is needed")
        return store

    def refresh(self) -> None:
        """Takes in the shards written since the store was opened."""
        for path in sorted(self.folder.glob("[!.]*.safetensors")):  # oldest first
            if path.name in self._shards:
                continue
            try:
                with safe_open(path, "pt") as shard:
                    keys, offsets = json.loads(shard.metadata()["keys"]), shard.get_tensor("offsets").tolist()
                    self._shards[path.name] = shard.get_tensor("features"), shard.get_tensor("boxes")
            except (SafetensorError, KeyError, TypeError) as error:
                raise InputError(f"{path}: is damaged ({error}). Delete it, and it will be made again.") from None
            self._places.update((key, (path.name, offsets[at], offsets[at + 1])) for at, key in enumerate(keys))

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, key: str) -> tuple[Tensor, Tensor]:
        """Views of the (regions, features) and (regions, 4) on disk."""
        shard, start, end = self._places[key]
        features, boxes = self._shards[shard]
        return features[start:end], boxes[start:end]

    def add(self, entries: Iterable[Entry]) -> None:
        """Writes a stream of entries. What arrived before an error in the stream is kept."""
        pending: list[Entry] = []
        size, started = 0, time.monotonic()
        try:
            for entry in entries:
                pending.append(entry)
                size += 2 * entry[1].numel()
                if size >= SHARD_BYTES or time.monotonic() - started >= SHARD_SECONDS:
                    full, pending = pending, []
                    self._write_shard(full)
                    size, started = 0, time.monotonic()
        finally:
            if pending:
                self._write_shard(pending)
        self.refresh()

    def _write_shard(self, entries: Sequence[Entry]) -> None:
        keys, features, boxes = zip(*entries, strict=True)
        tensors = {
            "features": torch.cat(features).half(),
            "boxes": torch.cat(boxes).float(),
            "offsets": torch.tensor([0, *map(len, features)]).cumsum(0),
        }
        with atomic_file(self.folder / f"{time.time_ns():020d}-{uuid4().hex[:8]}.safetensors") as partial:
            partial.write_bytes(save(tensors, metadata={"keys": json.dumps(keys)}))

"""Running a backbone over photos, for a store and for the pipeline alike."""

import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from hf_vqa.background import mapped_ahead
from hf_vqa.errors import InputError
from hf_vqa.hardware import moved, processes
from hf_vqa.vision.backbones import Backbone, load_backbone
from hf_vqa.vision.photos import Photo, photo_pixels
from hf_vqa.vision.spec import FeatureSpec

MANY_PHOTOS, MOST_PROCESSES, PHOTOS_A_TASK = 1024, 12, 32

Box = tuple[float, ...]
Decoded = tuple[np.ndarray, tuple[int, int]] | InputError


class Encoded(NamedTuple):
    """A photo's regions."""

    features: Tensor  # (regions, features) in half precision, on the CPU
    boxes: Tensor  # (regions, 4)
    size: tuple[int, int]  # the photo's width and height, as its owner sees it


class _Decoder:
    """Photos by number, each as its pixels and size, or as its fault. A DataLoader takes it for a dataset."""

    def __init__(self, photos: Sequence[Photo], backbone: Backbone) -> None:
        self.photos, self.side, self.resampling = photos, backbone.side, backbone.resampling

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, at: int) -> Decoded:
        try:
            return photo_pixels(self.photos[at], self.side, self.resampling)
        except InputError as error:
            return error


def decoding_processes(photos: int, device: torch.device) -> int:
    """Threads cannot keep a GPU fed. Only Linux starts processes safely without running the user's script again."""
    is_able = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if not (is_able and device.type == "cuda" and photos >= MANY_PHOTOS):
        return 0
    return min(MOST_PROCESSES, len(os.sched_getaffinity(0)) // processes().num_processes - 1)


def _decoded(decoder: _Decoder, batch_size: int, device: torch.device) -> Iterator[Decoded]:
    """In order, and ahead of the backbone."""
    if (workers := decoding_processes(len(decoder), device)) < 2:
        return mapped_ahead(decoder.__getitem__, range(len(decoder)), batch_size if len(decoder) > 1 else 0, None)
    loader: Any = DataLoader(
        cast(Any, decoder),
        batch_size=PHOTOS_A_TASK,
        num_workers=workers,
        collate_fn=list,  # arrays come back through a pipe, where tensors would need shared memory
        multiprocessing_context="fork",
        generator=torch.Generator(),  # or else it would draw on the caller's random numbers
    )
    return chain.from_iterable(loader)


def encode(
    photos: Sequence[tuple[Photo, Sequence[Box | None]]], spec: FeatureSpec, device: torch.device
) -> Iterator[list[Encoded] | InputError]:
    """For each photo, the regions of each box, or the fault in it. None stands for the backbone's own regions."""
    backbone = load_backbone(spec, device)
    batch_size = backbone.batch_size(device)
    upcoming = _decoded(_Decoder([photo for photo, _ in photos], backbone), batch_size, device)
    for start in range(0, len(photos), batch_size):
        decoded = list(islice(upcoming, batch_size))
        boxes = [
            [backbone.boxes if box is None else torch.tensor([box]) for box in of_photo]
            for _, of_photo in photos[start : start + batch_size]
        ]
        readable = {at: found[0] for at, found in enumerate(decoded) if not isinstance(found, InputError)}
        features: Iterator[Tensor] = iter(())
        if readable:
            pixels = torch.from_numpy(np.stack(list(readable.values())))
            padded = pad_sequence([torch.cat(boxes[at]) for at in readable], batch_first=True)
            features = iter(backbone(moved(pixels, device), moved(padded, device)).cpu())
        for found, of_photo in zip(decoded, boxes, strict=True):
            if isinstance(found, InputError):
                yield found
                continue
            sizes = [len(regions) for regions in of_photo]
            parts = next(features)[: sum(sizes)].split(sizes)
            yield [Encoded(_copied(part), regions, found[1]) for part, regions in zip(parts, of_photo, strict=True)]


def _copied(features: Tensor) -> Tensor:
    """By NumPy, since torch would wake threads that then spin beside ONNX Runtime's."""
    return torch.from_numpy(features.numpy().copy())

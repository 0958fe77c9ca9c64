"""Running a backbone over photos, for a store and for the pipeline alike."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hf_vqa.errors import InputError
from hf_vqa.vision.backbones import load_backbone
from hf_vqa.vision.photos import Photo, photo_pixels
from hf_vqa.vision.spec import FeatureSpec

Box = tuple[float, ...]


class Encoded(NamedTuple):
    """A photo's regions."""

    features: Tensor  # (regions, features) in half precision, on the CPU
    boxes: Tensor  # (regions, 4)
    size: tuple[int, int]  # the photo's width and height, as its owner sees it


def encode(
    photos: Sequence[tuple[Photo, Sequence[Box | None]]], spec: FeatureSpec, device: torch.device
) -> Iterator[list[Encoded] | InputError]:
    """For each photo, the regions of each box, or the fault in it. None stands for the backbone's own regions.

    The next batch is decoded while the backbone runs.
    """
    backbone = load_backbone(spec, device)
    batch_size = backbone.batch_size(device)

    def decode(wanted: tuple[Photo, Sequence[Box | None]]) -> tuple[np.ndarray, tuple[int, int]] | InputError:
        try:
            return photo_pixels(wanted[0], backbone.side, backbone.resampling)
        except InputError as error:
            return error

    with ThreadPoolExecutor() as pool:
        upcoming = pool.map(decode, photos[:batch_size])
        for start in range(0, len(photos), batch_size):
            end = start + batch_size
            decoded = list(upcoming)
            upcoming = pool.map(decode, photos[end : end + batch_size])
            boxes = [
                [backbone.boxes if box is None else torch.tensor([box]) for box in of_photo]
                for _, of_photo in photos[start:end]
            ]
            readable = {at: found[0] for at, found in enumerate(decoded) if not isinstance(found, InputError)}
            features: Iterator[Tensor] = iter(())
            if readable:
                pixels = torch.from_numpy(np.stack(list(readable.values())))
                padded = pad_sequence([torch.cat(boxes[at]) for at in readable], batch_first=True)
                features = iter(backbone(pixels.to(device), padded.to(device)).cpu())
            for found, of_photo in zip(decoded, boxes, strict=True):
                if isinstance(found, InputError):
                    yield found
                    continue
                sizes = [len(regions) for regions in of_photo]
                parts = next(features)[: sum(sizes)].split(sizes)
                yield [Encoded(part.clone(), regions, found[1]) for part, regions in zip(parts, of_photo, strict=True)]
